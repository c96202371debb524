"""From the loop IR of one kernel to flat numba.cuda source.

`barriers` and `runs` prepare the statements, and `kernel` writes them into a `code`, with `memory`,
`collectives` and `values`. `operations` is the table of primitive ops; its longer rows are in
`integers` and `floats`.
"""
