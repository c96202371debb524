"""Benchmarks. `python -m bench --help` lists the options.

- What is timed: `suite` lists the `workloads`; `contenders` and `peers` make them callable.
- How: `measure`, over `sampling` and `roofline`.
- What is shown: `figures` and `targets` judge the results; `report` and `chart` present them.
- Commands of their own: `sweep`, `render`, `demo`, `gpu`, `on_dask`, `compile_time` and `codegen`,
  and for the math routines `ulp` and `coefficients`.
"""
