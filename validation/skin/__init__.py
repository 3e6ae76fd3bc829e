"""Experiment 2: a shortcut planted in real dermoscopy images."""
