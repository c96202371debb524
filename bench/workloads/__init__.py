"""NumPy as its users write it: the acceptance set and the benchmark suite."""
