"""NumPy's functions, a file for each family. `tracer.arrays.dispatch` imports them on demand."""
