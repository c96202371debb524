"""Behaviours of plain NumPy 2 code that a tracing, fusing compiler can get wrong.

Each case takes a decorator, applies it to a function of its own and returns all that a caller can
observe; see `cases`. Where the last bit matters, a result is returned as an integer view, so that
no tolerance can hide a difference. Nearly every case calls its function again on other data, since
a warm call takes another path than the first.

Left out, since NumPy's own answer depends on the machine: the sign of `maximum(0.0, -0.0)`, the
sign of a NaN, and casts of NaN or huge floats to integers.
"""
