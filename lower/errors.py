"""Errors of lowering. This module imports nothing, so `accel` can export them cheaply."""


class LayoutError(Exception):
    """A tile's layout cannot be inferred, or a pinned layout is not valid."""


class LimitError(Exception):
    """The program is too large to compile in reasonable time."""
