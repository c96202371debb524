"""Refinements of a loop nest for the CPU. None changes a value."""
