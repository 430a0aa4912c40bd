"""One reader for each format. `detect.open_contents` picks among them."""
