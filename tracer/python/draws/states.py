"""Where a generator's state is: in an object from outside, or in an array that the program made."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracer.arrays.values.array import Array
from tracer.building.writes import Input
from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, Sym
from tracer.ir.program import Extern, Operand
from tracer.ir.records import record
from tracer.ir.routines import engines
from tracer.ir.routines.engines import Engine
from tracer.ir.routines.table import Routine
from tracer.ir.routines.words import WORD, Words
from tracer.python.control import unions
from tracer.python.state.objects import Instance, Outside, describe, real_type
from tracer.python.state.walker import Walker
from tracer.traces.generators import SOURCE, SPARE, STATE
from tracer.traces.guards import ArrayInput, SameObject
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Viewed

FRONTS = np.random.Generator, np.random.RandomState  # what has the methods, around a bit generator


@record(frozen=True)
class State:
    engine: Engine
    words: Array

    def call(self, w: Walker, routine: Routine, *arguments: Operand | Expr) -> None:
        number = index.of(self.engine.number)
        w.builder.emit(Extern(routine, (number, window(self.words), *arguments)))


def window(words: Array) -> Operand:
    return Operand(words.func, words.offset, words.extents, (index.ONE,))


def engine_for(w: Walker, kind: type) -> Engine:
    if w.dialect or w.outside.lazy:
        raise Unsupported("a random draw among another library's arrays", Why.CALL)
    if (engine := engines.engine_of(kind)) is None:
        raise Unsupported(f"drawing from a {kind.__name__}", Why.CALL)
    return engine


def source_of(w: Walker, generator: Any) -> Any:
    """The bit generator behind a Generator or a RandomState; anything else is its own."""
    if real_type(generator) not in FRONTS:
        return generator
    if isinstance(generator, Instance):
        return field(w, generator, SOURCE)
    if not hasattr(generator.value, SOURCE):
        raise Unsupported(f"drawing from this NumPy's {describe(generator)}", Why.CALL)
    return w.outside.attribute(generator, SOURCE)


def field(w: Walker, made: Instance, name: str) -> Any:
    return unions.single(w, unions.single(w, made.value)[name])


def state_of(w: Walker, generator: Any) -> State:
    source = source_of(w, generator)
    engine = engine_for(w, real_type(source))
    if isinstance(source, Instance):
        return State(engine, field(w, source, STATE))
    return State(engine, _input(w, source, engines.words_of(engine), "generator"))


def spare_of(w: Walker, generator: Any) -> Array:
    """A RandomState's second Gaussian."""
    if isinstance(generator, Instance):
        spare: Array = field(w, generator, SPARE)
        return spare
    return _input(w, generator, engines.spare_words(), "spare_gaussian")


def entropy(w: Walker) -> State:
    """A generator that the system seeds for each call."""
    source = Viewed(w.outside.keep(np.random.PCG64), operator.call)
    return state_of(w, w.outside.read(np.random.PCG64(), source))


def _input(w: Walker, owner: Outside, words: Words | None, name: str) -> Array:
    """Guards say which owners are one object, as two Generators may share a bit generator."""
    if words is None:
        raise Unsupported(f"drawing from this NumPy's {describe(owner)}", Why.CALL)
    source, view, inputs = Viewed(owner.source, words), words(owner.value), w.builder.effects.inputs
    alike = {
        func: given.source
        for func, given in inputs.items()
        if isinstance(given.source, Viewed) and given.source.view == words
    }
    for func, other in alike.items():
        if inputs[func].array.ctypes.data == view.ctypes.data:
            if other != source:
                w.outside.guard(SameObject, other.base, owner.source, True)
            return Array(func)
    for other in alike.values():
        w.outside.guard(SameObject, other.base, owner.source, False)
    func = index.dense_func(name, WORD, [index.of(words.count)])
    inputs[func] = Input(source, view, TRUE, is_apart=True)
    w.builder.guards.append(ArrayInput(source, WORD, (Sym("size"),), (Sym("step"),), False, func))
    return Array(func)
