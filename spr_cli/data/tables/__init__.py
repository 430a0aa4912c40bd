"""Tables as Arrow batches. `text`, `dialect`, `header` and `layout` need no PyArrow; the other modules load it."""
