"""Which methods and functions of the two `random` modules are traced, and by what."""

from __future__ import annotations

import random
import sys
import types
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import FLOAT
from tracer.arrays.values.scalars import scalar
from tracer.ir.routines import draws
from tracer.ir.routines.engines import ENGINES
from tracer.python.control import branches, unions
from tracer.python.draws import bounded, distributions, recipes, seeding, states
from tracer.python.draws.filling import fill
from tracer.python.state.objects import Builtin, Outside, Partial, method, real_type
from tracer.python.state.scopes import Function
from tracer.python.state.walker import Walker
from tracer.traces.guards import Equals, Is, Lacks
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Attribute, Item

_Implementation: TypeAlias = Callable[..., Any]  # takes the Walker first
_MODERN, _LEGACY, _PYTHONS = np.random.Generator, np.random.RandomState, random.Random
_MTRAND = import_module("numpy.random.mtrand")


def _on_plain(implementation: _Implementation) -> _Implementation:
    """For one that takes the generator, and then values as `tracer.arrays` knows them."""

    def call(w: Walker, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        named = {name: w.plain(value) for name, value in kwargs.items()}
        return w.call(Builtin(implementation), (generator, *w.plain(args)), named)

    return call


def _distribution(name: str) -> _Implementation:
    return _on_plain(partial(distributions.draw, name))


def _by_dimensions(name: str, w: Walker, generator: Any, /, *shape: Any) -> Any:
    return _distribution(name)(w, generator, shape or None)


def _shuffle(w: Walker, generator: Any, x: Any, axis: Any = 0) -> Any:
    x, axis = unions.single(w, x), w.plain(axis)
    if isinstance(x, Array):
        return bounded.shuffle(w, generator, x, axis)
    if real_type(x) is list and type(axis) is int and axis == 0:
        return w.call_own(recipes.shuffle_list, generator, x)
    raise Unsupported(f"shuffling a {real_type(x).__name__}")


def _python_random(w: Walker, generator: Any, /) -> Any:
    return scalar(fill(w, generator, draws.UNIFORM, FLOAT, ()).at(()), float)


# Recipes


_CHANCES = np.array([0.1, 0.0, 0.5, 0.15, 0.25])
_ROWS = np.arange(15.0).reshape(5, 3)
_CHOICES = ((5,), (_CHANCES, 9), (5, None, True, _CHANCES), (5, 3, False, _CHANCES), (9, 7, False))
# Either side of where a Generator changes its method.
_LARGE_CHOICES = [(10_000, 201, False), (10_001, 200, False), (10_001, 201, False)] + [
    (10_001, size, False, None, 0, False) for size in (500, 501)
]
_EXAMPLES: dict[Any, tuple[tuple[Any, ...], ...]] = {
    recipes.choice: (*_CHOICES, (_ROWS, 2, True, None, 1), *_LARGE_CHOICES),
    recipes.legacy_choice: _CHOICES,
    recipes.permutation: ((9,), (_CHANCES,), (_ROWS, 1)),
    recipes.legacy_permutation: ((9,), (_CHANCES,), (_ROWS,)),
    recipes.dirichlet: ((_CHANCES + 0.05, 9),),
    recipes.multinomial: ((7, _CHANCES, 9), (700, _CHANCES, 9)),
    recipes.sample: tuple((range(n), k) for n, k in ((21, 5), (22, 5), (85, 6), (86, 6))),
    recipes.seed: ((5,),),
}
_NO_FASTER = recipes.multinomial, recipes.sample  # than the methods, with nothing around them


@cache
def _follows(recipe: Any, front: Any, name: str) -> bool:
    """Whether the recipe gives what the method gives, and leaves the generator as that does."""
    ours, theirs = (front(1 if front is _PYTHONS else np.random.PCG64(1)) for _ in range(2))
    for args in _EXAMPLES[recipe]:
        got, expected = recipe(ours, *args), getattr(theirs, name)(*args)
        is_alike = (
            type(got) is type(expected) and np.asarray(got).dtype == np.asarray(expected).dtype
        )
        if not (is_alike and np.array_equal(got, expected) and ours.random() == theirs.random()):
            return False
    return True


def _recipe(recipe: Any, name: str) -> _Implementation:
    def call(w: Walker, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _follows(recipe, real_type(generator), name):
            raise Unsupported(f"this version of {name} draws in its own way", Why.CALL)
        code = recipe.__code__
        if len(args) >= code.co_argcount or not kwargs.keys() <= {
            *code.co_varnames[1 : code.co_argcount]
        }:
            raise Unsupported(f"{name} with these arguments")
        with w.as_one_operation() if recipe in _NO_FASTER else nullcontext():
            return w.call_own(recipe, generator, *args, **kwargs)

    return call


def _insist(w: Walker, condition: Any) -> None:
    holds = w.truth(condition)
    if w.builder.prove(holds) is False:
        raise Unsupported("a random draw with these arguments")
    w.insist(holds, "a random draw with unusual arguments")


# The tables


def _methods(
    front: type, own: dict[str, _Implementation], **made: Any
) -> dict[str, _Implementation]:
    names = [
        n for n in (*distributions.REAL, *distributions.DISCRETE) if distributions.has(front, n)
    ]
    made |= {"dirichlet": recipes.dirichlet, "multinomial": recipes.multinomial}
    recipes_by_name = {name: _recipe(recipe, name) for name, recipe in made.items()}
    return {name: _distribution(name) for name in names} | recipes_by_name | own


METHODS: dict[type, dict[str, _Implementation]] = {
    _MODERN: _methods(
        _MODERN,
        {"integers": _on_plain(bounded.integers), "shuffle": _shuffle},
        choice=recipes.choice,
        permutation=recipes.permutation,
    ),
    _LEGACY: _methods(
        _LEGACY,
        {
            "randint": _on_plain(bounded.randint),
            "random_sample": _distribution("random"),
            "rand": partial(_by_dimensions, "random"),
            "randn": partial(_by_dimensions, "standard_normal"),
            "shuffle": lambda w, generator, x: _shuffle(w, generator, x),
            "seed": seeding.seed_again,
        },
        choice=recipes.legacy_choice,
        permutation=recipes.legacy_permutation,
    ),
    _PYTHONS: {"random": _python_random, "getrandbits": _on_plain(bounded.getrandbits)},
}


def _on_global(name: str, w: Walker, /, *args: Any, **kwargs: Any) -> Any:
    if not hasattr(_MTRAND, "_rand"):
        raise Unsupported("this NumPy's global generator", Why.CALL)
    module = Item(w.outside.keep(sys.modules), _MTRAND.__name__)
    generator = w.outside.read(_MTRAND._rand, Attribute(module, "_rand"))
    return w.call(attribute(w, generator, name), args, kwargs)


def _as_method(front: type, implementation: _Implementation) -> _Implementation:
    """For a function of a class, which may be given any object."""

    def call(w: Walker, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        if real_type(generator := unions.single(w, generator)) is not front:
            raise Unsupported(f"drawing from a {real_type(generator).__name__}", Why.CALL)
        return w.call(Builtin(implementation), (generator, *args), kwargs)

    return call


def _below(w: Walker, generator: Any, n: Any) -> Any:
    if attribute(w, generator, "getrandbits") is None:
        raise Unsupported("a generator whose getrandbits has been replaced", Why.CALL)
    return bounded.below(w, generator, w.plain(n))


_FUNCTIONS: dict[Any, _Implementation] = {
    **{
        vars(front)[name]: _as_method(front, implementation)
        for front in (_MODERN, _LEGACY)
        for name, implementation in METHODS[front].items()
    },
    **{e.kind: partial(seeding.bit_generator, e.kind) for e in ENGINES},
    _MODERN: seeding.generator,
    _LEGACY: seeding.random_state,
    _PYTHONS: seeding.python_generator,
    np.random.default_rng: seeding.default_rng,
    _MTRAND.seed: partial(_on_global, "seed"),
    **dict.fromkeys((_MTRAND.ranf, _MTRAND.sample), partial(_on_global, "random_sample")),
    vars(_PYTHONS)["_randbelow"]: _as_method(_PYTHONS, _below),
    _PYTHONS.seed: _as_method(_PYTHONS, _recipe(recipes.seed, "seed")),
    _PYTHONS.sample: _as_method(_PYTHONS, _recipe(recipes.sample, "sample")),
    recipes.insist: _insist,
    recipes.set_key: seeding.set_key,
}


def attribute(w: Walker, generator: Any, name: str) -> Any:
    """One that is written in C and that can be traced; else None."""
    kind = real_type(generator)
    if kind is _MODERN and name == "bit_generator":
        return states.source_of(w, generator)
    if (found := METHODS.get(kind, {}).get(name)) is None:
        return None
    if kind is _PYTHONS:  # its class and its objects can be patched
        w.outside.watch(kind)
        own = vars(generator.value) if isinstance(generator, Outside) else generator.value
        if name in vars(kind) or name in unions.single(w, own):
            return None
        if isinstance(generator, Outside):
            w.outside.guard(Lacks, Attribute(generator.source, "__dict__"), name)
    bound = method(branches.typed(found).function, generator)
    return bound if kind is _PYTHONS else Partial(bound.function, bound.args, {})


def in_place_of(w: Walker, callee: Any) -> Any:
    """What to call for something that `may_draw`; None if that should be treated as any other."""
    real = callee.value if isinstance(callee, Outside | Function) else callee
    if type(real) is types.BuiltinFunctionType:
        if (found := METHODS.get(type(real.__self__), {}).get(real.__name__)) is None:
            return None
        w.outside.guard(Equals, Attribute(callee.source, "__name__"), real.__name__)
        return Partial(branches.typed(found), (w.outside.attribute(callee, "__self__"),), {})
    if real not in _FUNCTIONS:
        return None
    if isinstance(callee, Outside):
        w.outside.guard(Is, callee.source, real)
    implementation = _FUNCTIONS[real]
    makes_a_generator = isinstance(real, type) or real is np.random.default_rng
    return branches.typed(partial(_as_one, implementation) if makes_a_generator else implementation)


def _as_one(implementation: _Implementation, w: Walker, /, *args: Any, **kwargs: Any) -> Any:
    with w.as_one_operation():
        return w.call(Builtin(implementation), args, kwargs)
