"""One reader for each format. `detect.open_container` picks among them."""
