"""Errors of the C back end."""


class NoCForm(ValueError):
    """The program needs NumPy while it runs, so it cannot be written as self-contained C."""
