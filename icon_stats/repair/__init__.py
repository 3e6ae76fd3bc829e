"""Erasing concepts from a layer, and what that does to a model."""
