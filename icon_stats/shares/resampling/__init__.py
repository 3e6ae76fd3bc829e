"""Bootstrap intervals and permutation tests. Internal."""
