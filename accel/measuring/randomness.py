"""Lets several runs of one function draw the same random numbers."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from tracer.syntax.code_objects import closure_of


def rewinder(function: FunctionType) -> Callable[[], None]:
    """What puts back the present state of the global generators, and of the function's own."""
    steps: list[Callable[[], object]] = [
        partial(np.random.set_state, np.random.get_state()),
        partial(random.setstate, random.getstate()),
    ]
    for value in _visible_to(function):
        kind = type(value)  # isinstance would wake a lazy proxy
        if issubclass(kind, np.random.Generator):
            steps.append(partial(setattr, value.bit_generator, "state", value.bit_generator.state))
        elif issubclass(kind, np.random.RandomState):
            steps.append(partial(value.set_state, value.get_state(legacy=False)))
        elif kind is random.Random:
            steps.append(partial(value.setstate, value.getstate()))

    def rewind() -> None:
        for step in steps:
            step()

    return rewind


def _visible_to(function: FunctionType) -> Iterator[Any]:
    yield from list(function.__globals__.values())
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    yield from closure_of(function).values()
