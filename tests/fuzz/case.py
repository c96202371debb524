"""A program as a tree of source templates, and a case: a program with the calls to make."""

import itertools
import linecache
import textwrap
from dataclasses import dataclass

import numpy as np

from tests.fuzz.inputs import Input

HELPERS = {
    # Small whole numbers, in float32 at least: their sums and products are exact in any order.
    "whole": "def whole(x):\n    return np.where(np.abs(x) < 50.3, np.rint(x), np.float32(3))\n",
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

    @property
    def source(self):
        names = ", ".join([*(spec.name for spec in self.inputs), *self.sizes[0]])
        returned = Node(f"return ({''.join(f'{e}, ' for e in self.results).rstrip()})")
        text = f"def f({names}):{_indented((*self.body, returned))}\n"
        return "\n\n".join([*(code for name, code in HELPERS.items() if name in text), text])


def load(source):
    """The names that the source defines. Its lines are registered, as a notebook's are."""
    filename = f"<fuzz-{next(_serials)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    names = {"np": np, "__name__": "fuzzed"}
    exec(compile(source, filename, "exec"), names)
    return names
