"""Activations from PyTorch models. Internal."""
