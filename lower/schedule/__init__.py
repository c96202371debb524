"""Passes that decide what is computed where, from IR to IR. `lower/pipeline.py` has their order.

The modules that hold no pass are of three kinds:

- Shared by all: `blocks` walks a program with what is known at each place; `effects`, `accesses`,
  `aliases`, `dependences`, `coverage`, `cost` and `pins` answer questions about statements.
- Steps of `grouping`: `graph` says which stages may merge and `bounds` what each must compute;
  `tiles` rewrites a group, with `nests`, `collapse`, `tile_sizes` and `tile_loop`.
- Steps of one other pass: `straighten` and `strips` of `vectorize`, `twins` of `rotation`, and
  `unflatten` of `simplify`.
"""
