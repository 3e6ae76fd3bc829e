"""A shortcut that nobody planted: the collection that each HAM10000 image came from."""
