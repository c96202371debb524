"""This module imports nothing, so that `accel` can catch its error cheaply."""


class NoCudaLowering(Exception):
    """The program does something that we cannot do on a GPU as NumPy would. The text says what."""
