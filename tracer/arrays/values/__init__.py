"""Traced numbers and arrays, and their shapes, dtypes and memory orders."""
