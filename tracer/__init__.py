"""Tracing: from Python functions to IR. Internal.

The modules at this level are what the folders share:

- The result: `trace` defines it, and `replay` carries out its guards and recipes.
- The program under construction: `builder`, which rests on `knowledge` (what holds, and what later
  calls must meet), `effects` (what is written when) and `endings` (the ways out).
- Steps on the finished body: `invariants` and `stand_ins`.
- `values` has traced numbers, `dialect` other libraries' arrays, and `lines` source positions.
- `cycles` finds the functions through which a kernel may call itself.
"""
