"""Time each supported function alone in a kernel, and list those that are slower than NumPy."""
