"""Funcs written by hand. They build the same IR as tracing does."""
