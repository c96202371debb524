"""A seeded generator of array programs, and a check of every stage of the compiler on them.

`python -m tests.fuzz --help` describes long runs, and `generate` lists the families. Programs
are made so that the contract fixes every bit of their results: see `expressions`. So no comparison
has a tolerance.
"""
