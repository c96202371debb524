"""A call that is a break, and stays one whatever else comes to compile."""

import functools

import numpy as np


def _like_numpys(function):
    """Of the type of NumPy's own functions, so that regions take it to have no side effects."""
    return functools.update_wrapper(type(np.sum)(lambda x: (x,), function), function)


@_like_numpys
def untraced_sort(x):
    return np.sort(x)
