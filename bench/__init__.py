"""Benchmarks. `python -m bench --help` lists the options."""
