"""Activations of any kind as layers that are read a block of columns at a time."""
