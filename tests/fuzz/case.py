"""A program as a tree of source templates, and a case: a program with the calls to make."""

import bisect
import collections
import contextlib
import heapq
import itertools
import linecache
import math
import sys
import textwrap
from dataclasses import dataclass, replace

import numpy as np

from tests.fuzz.inputs import Input

HELPERS = {
    # Small whole numbers, in float32 at least: their sums and products are exact in any order.
    "whole": "def whole(x):\n    return np.where(np.abs(x) < 50.3, np.rint(x), np.float32(3))\n",
    "opaque": "def opaque(x):\n    sys._getframe()\n    return x\n",  # always a break
    "spare": "def spare(x):\n    return x.copy() if type(x) is np.ndarray else x\n",
    "Pair": "class Pair:\n    def __init__(self, x, y):\n        self.x, self.y = x, y\n\n"
    "    def __add__(self, other):\n        return Pair(self.x + other.x, self.y + other.y)\n",
    "KEYS": "KEYS = [2**63 + 5, 3, 2**64 - 1, 2**53 + 1, 2**63 - 1, 2**63, 0, 2**62 + 1]\n",
    "SIGNED": "SIGNED = (-(2**63), 2**63 - 1, -1, 2**53 + 1, -(2**53) - 1, 6)\n",
}
_serials = itertools.count()


@dataclass(frozen=True)
class Node:
    """An expression or a statement. `{0}` in the template stands for the first child."""

    template: str
    children: tuple["Node", ...] = ()
    body: tuple["Node", ...] = ()
    otherwise: tuple["Node", ...] = ()
    # Of an expression, as it was when it was made. A Python number has its class as its dtype.
    dtype: np.dtype | type | None = None
    shape: tuple[int, ...] = ()

    @property
    def kind(self):
        return np.dtype(self.dtype).kind

    @property
    def is_python(self):
        return isinstance(self.dtype, type)

    def descendants(self):
        for node in *self.children, *self.body, *self.otherwise:
            yield node
            yield from node.descendants()

    def __str__(self):
        text = self.template.format(*self.children)
        if "\n" in text or text.endswith(":"):
            text += _indented(self.body)
        return text + (f"\nelse:{_indented(self.otherwise)}" if self.otherwise else "")


def _indented(block):
    return "\n" + textwrap.indent("\n".join(map(str, block)) or "pass", "    ")


@dataclass(frozen=True)
class Case:
    body: tuple[Node, ...]
    results: tuple[Node, ...]
    inputs: tuple[Input, ...]
    sizes: tuple[dict[str, int], ...]  # one for each call
    guard: str | None = None
    forced: int = 0  # seeds the choice of a schedule and layouts; 0 leaves them to the compiler
    warnings: str = "always"  # the action of the filter on RuntimeWarning
    fenced: str | None = None  # an input in which only the elements that change may be stored to
    weighed: bool = False  # whether peak memory is compared
    repeats: bool = False  # the body is a helper that is called three times, and gives procedures

    def returning(self, *names):
        return replace(self, results=(*self.results, *map(Node, names)))

    @property
    def source(self):
        given = [*(spec.name for spec in self.inputs), *self.sizes[0]]
        names, spares = ", ".join(given), "".join(f"spare({name}), " for name in given)
        returned = Node(f"return ({''.join(f'{e}, ' for e in self.results).rstrip()})")
        text = f"def f({names}):{_indented((*self.body, returned))}\n"
        if self.repeats:
            text = text.replace("def f(", "def once(", 1) + (
                f"\n\ndef f({names}):\n    first, last = ({spares}), ({spares})\n"
                f"    return (*once(*first), *once({names}), *once(*last))\n"
            )
        return "\n\n".join([*(code for name, code in HELPERS.items() if name in text), text])


def load(source):
    """The names that the source defines. Its lines are registered, as a notebook's are."""
    filename = f"<fuzz-{next(_serials)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    names = {"np": np, "contextlib": contextlib, "math": math, "sys": sys, "__name__": "fuzzed"}
    names |= {module.__name__: module for module in (bisect, collections, heapq)}
    exec(compile(source, filename, "exec"), names)
    return names
