"""What a layer holds beyond the concepts, and where in it a concept lies."""
