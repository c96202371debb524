"""Functions that mean the same to every array library, and each library's way to a GPU and back."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

LIBRARIES = ("numba", "cupy", "torch")
xp = np  # replaced by the library's own namespace


def multiply_add(a, b):
    return 2 * a * b + a


def softmax(a, b):
    e = xp.exp(a - xp.max(a, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def heat_in_place(a, b):
    for _ in range(5):
        b[1:-1, 1:-1] = (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]) / 4
        a[1:-1, 1:-1] = b[1:-1, 1:-1]


def product(a, b):
    return xp.sqrt(a @ b + 1)


CASES = {f.__name__: f for f in (multiply_add, softmax, heat_in_place, product)}


class Arrays(NamedTuple):
    put: Callable[[Any], Any]
    get: Callable[[Any], Any]


def arrays_of(library: str) -> Arrays | None:
    """None if it is not installed with support for a GPU."""
    try:
        module = import_module("numba.cuda" if library == "numba" else library)
    except ModuleNotFoundError:
        return None
    if library == "numba":
        return Arrays(module.to_device, lambda array: array.copy_to_host())
    if library == "cupy":
        return Arrays(module.asarray, module.asnumpy)
    if not module.cuda.is_available():
        return None
    return Arrays(lambda array: module.from_numpy(array).cuda(), lambda x: x.cpu().numpy())


def namespace_of(library: str) -> Any:
    return np if library == "numba" else import_module(f"array_api_compat.{library}")
