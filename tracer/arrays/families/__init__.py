"""NumPy's functions, a file for each family. `tracer.arrays.dispatch` imports them on demand.

A new file must be listed there, in `FAMILIES` or `_BY_PACKAGE`, or be imported by one that is.
"""
