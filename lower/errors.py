"""Errors of lowering. This module imports nothing, so `accel` can export them cheaply."""


class LayoutError(Exception):
    """A tile's layout cannot be inferred, or a pinned layout is not valid."""


class LimitError(Exception):
    """The program is too large to compile in reasonable time."""


class NoCudaLowering(Exception):
    """The program does something that we cannot do on a GPU as NumPy would. The text says what."""
