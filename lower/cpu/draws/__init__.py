"""The routines of `tracer.ir.routines.draws`, as LLVM functions for one engine each.

- `body` adds memory and control flow to the math library's small language.
- `streams` steps the bit generators, and `seeding` starts and moves them.
- `samplers` makes numbers of their words; `legacy` has RandomState's distributions.
"""
