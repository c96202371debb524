"""Funcs written by hand: how they are scheduled, compiled and run."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from accel import config
from accel.caching.compiler import Compiler
from accel.language.pinning import make_pin
from accel.language.realizing import Realizer
from lower.errors import LayoutError
from lower.layout.register import RegisterLayout
from lower.layout.shared import SharedLayout
from lower.locks import COMPILER
from lower.pipeline import Lowered, lower
from lower.target import Target
from tracer.ir.expr import FALSE
from tracer.ir.printer import format_block
from tracer.language import boundaries, funcs
from tracer.language.building import build, is_fortran
from tracer.language.expressions import Param, RDom, Var, Variable
from tracer.language.funcs import Directive, caller_line, pipeline_of
from tracer.language.loops import nests_of

__all__ = ["Func", "Input", "Param", "RDom", "Var"]


class Func(funcs.Func):
    """An array that is defined element by element: `f[x, y] = x + y`.

    The first assignment is the initial Definition and later ones are updates; `definitions` lists
    them. The scheduling methods return the Func, and never change its values.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self._compiler = Compiler(config.Options())
        self._built: tuple[object, Realizer] | None = None

    def realize(
        self, *shape: Any, target: Target | Literal["cpu", "cuda"] = "cpu"
    ) -> np.ndarray[Any, Any]:
        """The elements from index 0 up to this shape, as a new array on the host."""
        if len(shape) == 1 and isinstance(shape[0], tuple | list):
            shape = tuple(shape[0])
        shape = tuple(map(operator.index, shape))
        if len(shape) != self.ndim:
            raise ValueError(f"{self.name} has {self.ndim} dimension(s), not {len(shape)}")
        if target not in ("cpu", "cuda") and target != config.get_host_target():
            raise ValueError(f'target must be "cpu", "cuda" or the host\'s Target, not {target!r}')
        realizer = self._realizer()
        if min(shape, default=1) < 1:
            return np.empty(shape, self.dtype)
        return realizer.on_gpu(shape) if target == "cuda" else realizer.on_cpu(shape)

    def compile_to_llvm(self, target: Target | None = None) -> str:
        """LLVM IR that serves any shape."""
        with COMPILER:
            from lower.cpu.emit import emit

            target = target or config.get_host_target()
            return emit(self._lowered(target).loops, target).text

    def compile_to_c(self, target: Target | None = None) -> str:
        """A self-contained C11 function that serves any shape. Its comment says how to call it."""
        with COMPILER:
            from lower.c import emit

            target = target or config.get_host_target()
            return emit(self._lowered(target).loops, target, name=self.name)

    def loop_nest(self, target: Target | None = None) -> str:
        """The statements and loops that the schedule leads to, before lanes are written out."""
        with COMPILER:
            return format_block(self._lowered(target or config.get_host_target()).scheduled.body)

    def _lowered(self, target: Target) -> Lowered:
        pipeline = self._realizer().pipeline
        if FALSE in pipeline.errors:  # no shape would do
            pipeline.check(pipeline.parameters((1,) * self.ndim))
        return lower(pipeline.program, target)

    def _realizer(self) -> Realizer:
        with COMPILER:
            state = [
                (s.definitions, s.schedule) if isinstance(s, funcs.Func) else is_fortran(s)
                for s in pipeline_of(self)
            ]
            if self._built is None or self._built[0] != state:
                self._built = state, Realizer(build(self), self._compiler, self.name)
            return self._built[1]

    # Schedules

    def split(self, var: Variable, outer: Var, inner: Var, factor: int) -> Self:
        """Make a loop two: `inner` runs over `factor` turns, and `outer` over those blocks."""
        return self._direct(Directive("split", (var, outer, inner), _positive(factor)))

    def tile(
        self, x: Variable, y: Variable, xo: Var, yo: Var, xi: Var, yi: Var, nx: int, ny: int
    ) -> Self:
        """Split two loops, and order the four as `xo, yo, xi, yi`."""
        return self._direct(
            Directive("split", (x, xo, xi), _positive(nx)),
            Directive("split", (y, yo, yi), _positive(ny)),
            Directive("reorder", (xo, yo, xi, yi)),
        )

    def reorder(self, *variables: Variable) -> Self:
        """Put these loops in this order, outermost first. The others stay where they are."""
        if not variables or len(set(variables)) < len(variables):
            raise ValueError(f"{self.name}.reorder takes distinct loops")
        return self._direct(Directive("reorder", variables))

    def vectorize(self, var: Variable, lanes: int | None = None) -> Self:
        """Run so many turns of a loop as one vector; by default, all that a split gave it."""
        return self._direct(Directive("vectorize", (var,), _positive_or_none(lanes)))

    def unroll(self, var: Variable, factor: int | None = None) -> Self:
        """Write out so many turns, or vectors, of a loop; by default, all of them."""
        return self._direct(Directive("unroll", (var,), _positive_or_none(factor)))

    def parallel(self, var: Variable) -> Self:
        """Share out the turns of a loop among threads, or among a GPU's blocks."""
        return self._direct(Directive("parallel", (var,)))

    def compute_root(self) -> Self:
        """Compute and store all that is needed of this Func before anything reads it."""
        self.schedule = replace(self.schedule, root=True, at=None)
        return self

    def compute_at(self, consumer: Func, var: Variable) -> Self:
        """In each turn of a consumer's loop, compute the part of this Func that the turn reads."""
        if not isinstance(consumer, Func) or not isinstance(var, Variable):
            raise TypeError("compute_at takes a Func and one of its loops")
        if self not in pipeline_of(consumer)[:-1]:
            raise ValueError(f"{self.name}.compute_at: {consumer.name} does not use {self.name}")
        self.schedule = replace(self.schedule, root=False, at=(consumer, var))
        return self

    def pin(
        self,
        layout: RegisterLayout | SharedLayout | None = None,
        *,
        tile: tuple[int | None, ...] | None = None,
        shared: SharedLayout | None = None,
    ) -> Self:
        """Fix any of the tile and the layouts, each with an entry for every dimension."""
        new, old = make_pin(self.name, layout, tile, shared), self.schedule
        for sizes in (new.tile, new.layout and new.layout.shape, new.shared and new.shared.order):
            if sizes and len(sizes) != self.ndim:
                raise LayoutError(
                    f"line {caller_line()}: cannot pin {self.name}: "
                    f"it has {self.ndim} dimension(s), not {len(sizes)}"
                )
        self.schedule = replace(
            old,
            tile=new.tile or old.tile,
            layout=new.layout or old.layout,
            shared=new.shared or old.shared,
        )
        return self

    def _direct(self, *new: Directive) -> Self:
        if not self.definitions:
            raise ValueError(f"{self.name} is not defined yet, so it has no loops to schedule")
        for var in (var for directive in new for var in directive.variables):
            if not isinstance(var, Variable):
                raise TypeError(f"a loop is named by a Var or an RDom, not {type(var).__name__}")
        directives = (*self.schedule.directives, *new)
        nests_of(self, directives)  # raises where the mistake is made
        self.schedule = replace(self.schedule, directives=directives)
        return self


class Input(funcs.Input):
    """A NumPy array that Funcs can read. It is not copied, so later changes to it are seen."""

    def clamp(self) -> Func:
        """A Func that repeats the nearest edge beyond the array, like np.pad's "edge"."""
        boundaries.clamp(func := Func(f"{self.name}_clamped"), self, caller_line())
        return func

    def wrap(self) -> Func:
        """A Func that repeats the whole array in every direction."""
        boundaries.wrap(func := Func(f"{self.name}_wrapped"), self, caller_line())
        return func

    def pad(self, value: Any = 0) -> Func:
        """A Func that is this value beyond the array."""
        boundaries.pad(func := Func(f"{self.name}_padded"), self, caller_line(), value)
        return func


def _positive(factor: int) -> int:
    if operator.index(factor) < 1:
        raise ValueError(f"a factor must be at least 1, not {factor}")
    return operator.index(factor)


def _positive_or_none(factor: int | None) -> int | None:
    return None if factor is None else _positive(factor)
