"""Loops, and the iterables that they run over."""
