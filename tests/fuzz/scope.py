"""The generator's state. It runs what it writes, so it knows each shape and dtype."""

import random

import numpy as np

from tests.fuzz.case import HELPERS, Node, load

MOST_ELEMENTS = 40_000
_HELPERS = load("".join(HELPERS.values()))


class Rejected(Exception):
    """NumPy does not accept what was proposed; try something else."""


class Scope:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.values = {}  # of the variables that may be used here
        self.sizes = {}
        self.counters = []  # of the enclosing loops: (name, turns)
        self._names = 0

    def pick(self, *options):
        return self.among(options)

    def among(self, options):
        if not options:
            raise Rejected
        return self.random.choice(list(options))

    def chance(self, probability):
        return self.random.random() < probability

    def attempt(self, productions, *args):
        """The result of one of the productions, which are weighted by their values."""
        before = dict(self.values)
        for _ in range(12):
            (production,) = self.random.choices(list(productions), list(productions.values()))
            try:
                return production(self, *args)
            except Rejected:
                self.values = dict(before)
        raise Rejected

    def new_name(self, stem):
        self._names += 1
        return f"{stem}{self._names}"

    def expression(self, template, *children):
        try:
            value = eval(template.format(*children), _HELPERS, self.values)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise Rejected from None
        if np.size(value) > MOST_ELEMENTS or np.ndim(value) > 4:
            raise Rejected
        dtype = getattr(value, "dtype", type(value))
        return Node(template, children, dtype=dtype, shape=np.shape(value))

    def statement(self, template, *children):
        node = Node(template, children)
        self.run(node)
        return node

    def run(self, statement):
        try:
            exec(str(statement), _HELPERS, self.values)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise Rejected from None

    def variable(self, accepts):
        """A variable whose value is acceptable. Recent ones are likelier, which makes chains."""
        names = [name for name, value in self.values.items() if accepts(value)]
        return self.expression(self.among(names[-2:] if self.chance(0.4) else names))

    def array(self, writeable=False):
        return self.variable(lambda v: np.ndim(v) > 0 and (v.flags.writeable or not writeable))

    def extent(self, value):
        """Source for an extent, in terms of a size if it is near one, so that it can vary."""
        for gap in (0, 1, 2, 3, 4):
            for name, size in self.sizes.items():
                if size - gap == value:
                    return f"{name} - {gap}" if gap else name
        return str(value)

    def shape(self, extents):
        return f"({', '.join(map(self.extent, extents))}{',' * (len(extents) == 1)})"
