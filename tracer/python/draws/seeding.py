"""Making generators, and seeding them again. The arguments are the walker's values."""

from __future__ import annotations

import operator
import random
from typing import Any

import numpy as np

from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.scalars import scalar, type_of
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expr import BOOL, Expr, all_of, const
from tracer.ir.program import Operand
from tracer.ir.routines import draws, engines
from tracer.ir.routines.words import WORD
from tracer.python.control import unions, value_objects
from tracer.python.draws import states
from tracer.python.draws.bounded import as_word
from tracer.python.draws.states import State
from tracer.python.numbers import integers
from tracer.python.state.changes import Holder, Store
from tracer.python.state.objects import MISSING, Deferred, Instance, describe, real_type
from tracer.python.state.walker import Walker
from tracer.traces import generators
from tracer.traces.generators import SEED, SOURCE, SPARE, STATE
from tracer.traces.refusals import Unsupported, Why

_POOL = 4  # words of entropy that a SeedSequence takes in at once
_SPARE_EXTENTS = (index.of(engines.SPARE_WORDS),)


def default_rng(w: Walker, seed: Any = None) -> Any:
    seed = unions.single(w, seed)
    if real_type(seed) is np.random.Generator:
        return seed
    source = seed if _is_bit_generator(seed) else bit_generator(np.random.PCG64, w, seed)
    return generator(w, source)


def generator(w: Walker, bit_generator: Any) -> Instance:
    source = unions.single(w, bit_generator)
    if not _is_bit_generator(source):
        raise Unsupported(f"a Generator around {describe(source)}", Why.CALL)
    return _made(w, np.random.Generator, {SOURCE: source})


def bit_generator(kind: type, w: Walker, seed: Any = None) -> Instance:
    seed = unions.single(w, seed)
    if seed is None:
        drawn = empty("entropy", UINT64, [index.of(2)])
        run = Operand(drawn.func, index.ZERO, drawn.extents, (index.ONE,))
        states.entropy(w).call(w, draws.MASKED.routine, run, const(2**64 - 1, UINT64))
        halves = [scalar(drawn.at([index.of(k)])) for k in range(2)]
        seed, words = Deferred(generators.joined, tuple(halves), int), [x.expr for x in halves]
    else:
        words = _entropy_of(w, w.plain(seed))
    state = _unseeded(w, kind)
    state.call(w, draws.SEED, *words)
    return _made(w, kind, {STATE: state.words, SEED: seed})


def random_state(w: Walker, seed: Any = None) -> Instance:
    source = seed = unions.single(w, seed)
    if seed is None:
        source = bit_generator(np.random.MT19937, w)
    elif not _is_bit_generator(seed):
        word, state = _legacy_seed(w, seed), _unseeded(w, np.random.MT19937)
        state.call(w, draws.SEED_TWISTER, word)
        source = _made(w, np.random.MT19937, {STATE: state.words, SEED: None})
    if engines.spare_words() is None:
        raise Unsupported("this NumPy's RandomState", Why.CALL)
    spare = define("spare_gaussian", _SPARE_EXTENTS, const(0, WORD))
    return _made(w, np.random.RandomState, {SOURCE: source, SPARE: spare})


def seed_again(w: Walker, generator: Any, seed: Any = None) -> None:
    """`RandomState.seed`"""
    source = states.source_of(w, generator)
    if real_type(source) is not np.random.MT19937:
        raise Unsupported(f"seeding {describe(source)} again", Why.CALL)
    word = _legacy_seed(w, seed)
    states.state_of(w, generator).call(w, draws.SEED_TWISTER, word)
    spare = states.spare_of(w, generator)
    spare.write(_SPARE_EXTENTS, index.AXES[:1], const(0, WORD))
    if isinstance(source, Instance):
        value_objects.check_can_change(w, source)
        w.trail.assign(source, unions.single(w, source.value) | {SEED: None})
    else:
        holder = Holder(source.value, source.source)
        store = Store(generators.forget_seed, source.source)
        w.changes.write(holder, SEED, None, lambda _: MISSING, store)


def python_generator(w: Walker, x: Any = None) -> Instance:
    made = _made(w, random.Random, {STATE: _unseeded(w, random.Random).words, "gauss_next": None})
    set_key(w, made, x)
    return made


def set_key(w: Walker, generator: Any, seed: Any) -> None:
    """What `random.seed` does to the Twister."""
    number = _integer(w, w.plain(seed), int)
    if isinstance(number, int) and abs(number) >= 2**64:
        raise Unsupported("a seed of more than 64 bits", Why.LARGE_INT)
    key = const(abs(number), UINT64) if isinstance(number, int) else integers.magnitude(number.expr)
    states.state_of(w, generator).call(w, draws.SEED_TWISTER, key)


def _made(w: Walker, kind: type, fields: dict[str, Any]) -> Instance:
    """Draws change only the arrays that it refers to, so a join may copy it."""
    instance: Instance = value_objects.new(w, kind)
    instance.value = instance.value | fields
    return instance


def _is_bit_generator(value: Any) -> bool:
    return issubclass(real_type(value), np.random.BitGenerator)


def _unseeded(w: Walker, kind: type) -> State:
    engine = states.engine_for(w, kind)
    return State(engine, empty("generator", WORD, [index.of(engine.count)]))


def _integer(w: Walker, seed: Any, *kinds: type) -> Any:
    """As a Python int."""
    if isinstance(seed, Array) or not issubclass(type_of(seed), kinds or (int, np.integer)):
        raise Unsupported(f"a seed of type {type_of(seed).__name__}", Why.CALL)
    return w.plain(w.call(int, (seed,), {}))


def _is_within(w: Walker, number: Any, bits: int) -> Expr:
    if isinstance(number, int):
        return const(0 <= number < 2**bits, BOOL)
    is_short = integers.compare(w, operator.le, number, 2 ** min(bits, 64) - 1)
    return all_of(integers.compare(w, operator.ge, number, 0), is_short)


def _legacy_seed(w: Walker, seed: Any) -> Expr:
    number = _integer(w, w.plain(seed))
    failure = raising(ValueError, "Seed must be between 0 and 2**32 - 1")
    w.builder.check(_is_within(w, number, 32), failure)
    return as_word(number).expr


def _entropy_of(w: Walker, seed: Any) -> list[Expr]:
    """Its low and high 64 bits, for an integer or a few small ones."""
    if isinstance(seed, tuple | list) and 0 < len(seed) <= _POOL:
        numbers = [_integer(w, item) for item in seed]
        w.insist(all_of(*(_is_within(w, n, 32) for n in numbers)), "a list of large seeds")
        words = [*map(as_word, numbers), *[as_word(0)] * _POOL]
        return [(words[k] | words[k + 1] << 32).expr for k in (0, 2)]
    number = _integer(w, seed)
    if isinstance(number, int) and number >= 2**128:
        raise Unsupported("a seed of more than 128 bits", Why.LARGE_INT)
    w.builder.check(
        _is_within(w, number, 128), raising(ValueError, "expected non-negative integer")
    )
    return [as_word(number).expr, as_word(number >> 64 if isinstance(number, int) else 0).expr]
