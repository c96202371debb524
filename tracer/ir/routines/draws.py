"""Random draws. The back end writes these routines itself, for each engine.

A sampler takes the number of an Engine, its state, a run of elements to fill, the parameters, and
last what it keeps between calls, if anything. Its oracle is the public method.
"""

from __future__ import annotations

import ctypes
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from tracer.ir import index
from tracer.ir.expr import Const, DType
from tracer.ir.program import Extern
from tracer.ir.records import record
from tracer.ir.routines import ziggurats
from tracer.ir.routines.engines import ENGINES, Engine, spare_words, words_of
from tracer.ir.routines.table import Convention, Routine, Shapes, row
from tracer.ir.routines.words import WORD

_Array: TypeAlias = np.ndarray[Any, Any]
_Draw: TypeAlias = Callable[..., Any]  # (generator, the array to fill, *parameters) -> its values
SET_UP_WORDS = 32  # of 64 bits
_SAMPLES = 64  # that a check compares


class Kept(Enum):
    SPARE = auto()  # a RandomState's second Gaussian
    SET_UP = auto()  # SET_UP_WORDS that start as zeros, and save work while the parameters last


@record(frozen=True, eq=False)
class Sampler:
    routine: Routine
    is_sound: Callable[[], bool]  # whether compiled code draws as this NumPy and this Python do
    symbol: str | None  # the function of NumPy's that it calls, always or in rare cases
    keeps: Kept | None
    raises_flags: bool  # floating-point ones, of which NumPy says nothing


SAMPLERS: dict[Routine, Sampler] = {}


@contextmanager
def _borrowed(number: int, state: _Array) -> Iterator[Any]:
    """A real generator in this state, which then becomes the one that the generator is left in."""
    engine = ENGINES[number]
    generator, words = _workbench(engine)
    words[:] = state
    yield generator
    state[:] = words


@cache
def _workbench(engine: Engine) -> tuple[Any, _Array]:
    generator, words = engine.kind(0), words_of(engine)
    assert words is not None
    return generator, words(generator)


def _fill(front: Any, draw: _Draw, number: int, state: _Array, out: _Array, *rest: Any) -> None:
    spare = next((x for x in rest if x.ndim and x.dtype == WORD), None)
    parameters = [x.item() for x in rest if not x.ndim]
    with _borrowed(number, state) as source:
        generator = source if front is random.Random else front(source)
        if spare is not None and (words := spare_words()):
            words(generator)[:] = spare
        out[:] = draw(generator, out, *parameters)
        if spare is not None and words:
            spare[:] = words(generator)


def _by_method(name: str, generator: Any, out: _Array, *parameters: Any) -> Any:
    options = {"dtype": np.float32} if out.dtype == np.float32 else {}
    return getattr(generator, name)(*parameters, size=len(out), **options)


def _address(symbol: str, dtypes: Sequence[DType] = ()) -> int:
    """NumPy's manual shows how to call the functions that this module exports."""
    try:
        function = getattr(ctypes.CDLL(import_module("numpy.random._generator").__file__), symbol)
    except (AttributeError, ImportError, OSError) as error:
        raise LookupError(symbol) from error
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _cost(units: int, shapes: Shapes) -> Any:
    return index.mul(units, *shapes[1])


def _sampler(
    name: str,
    front: Any,
    draw: _Draw,
    parameters: int,
    units: int,
    is_sound: Callable[[], bool] = lambda: True,
    symbol: str | None = None,
    *,
    keeps: Kept | None = None,
    raises_flags: bool = False,
) -> Sampler:
    routine = row(
        f"draws.{name}",
        Convention.DRAW,
        "vuw" + "v" * parameters + "u" * bool(keeps),
        locate=partial(_address, symbol) if symbol else None,
        oracle=partial(_fill, front, draw),
        cost=partial(_cost, units),
        is_reentrant=True,
        # NumPy's own function then draws each number, and so many take as long as NumPy's start.
        gains_up_to=256 if symbol and raises_flags else None,
    )
    SAMPLERS[routine] = Sampler(routine, cache(is_sound), symbol, keeps, raises_flags)
    return SAMPLERS[routine]


# What NumPy's own C functions draw


def _by_symbol(symbol: str, generator: Any, out: _Array, *parameters: Any) -> list[Any]:
    real = ctypes.c_float if out.dtype == np.float32 else ctypes.c_double
    given: list[Any] = [ctypes.c_int64(x) if type(x) is int else real(x) for x in parameters]
    if symbol == "random_binomial":
        given = [*given[::-1], (ctypes.c_int64 * SET_UP_WORDS)()]
    function = ctypes.CFUNCTYPE(np.ctypeslib.as_ctypes_type(out.dtype))(_address(symbol))
    return [function(generator._bit_generator.ctypes.bit_generator, *given) for _ in out]


def _is_behind(
    front: Any, method: str, symbol: str, dtype: Any, example: Sequence[Any], passed: Sequence[Any]
) -> bool:
    """Whether the method, given `example`, draws what the function does, given `passed`."""
    ours, theirs, out = np.random.PCG64(1), np.random.PCG64(1), np.empty(_SAMPLES, dtype)
    try:
        drawn = _by_symbol(symbol, front(ours), out, *passed)
    except (AttributeError, LookupError):
        return False
    expected = _by_method(method, front(theirs), out, *example)
    return drawn == expected.tolist() and ours.state == theirs.state


def _exported(method: str, dtype: type, *example: Any, front: Any = np.random.Generator) -> Sampler:
    """`example` has parameters that are valid."""
    name = method + "_f" * (dtype is np.float32)
    symbol, draw = f"random_{name}", partial(_by_method, method)
    check = partial(_is_behind, front, method, symbol, dtype, example, example)
    name = name if front is np.random.Generator else f"legacy_{name}"
    keeps = Kept.SET_UP if method == "binomial" else None
    return _sampler(
        name, front, draw, len(example), 100, check, symbol, keeps=keeps, raises_flags=True
    )


_SHARED: dict[str, tuple[Any, ...]] = {  # by Generator and RandomState
    **dict.fromkeys(("laplace", "gumbel", "logistic"), (float, 0.3, 1.7)),
    "triangular": (float, -0.3, 0.4, 1.7),
    "poisson": (np.int64, 11.7),
}
_OF_GENERATOR: dict[str, tuple[Any, ...]] = {
    "standard_cauchy": (float,),
    **dict.fromkeys(("standard_gamma", "chisquare", "standard_t", "pareto"), (float, 1.7)),
    **dict.fromkeys(("weibull", "power", "rayleigh"), (float, 1.7)),
    **dict.fromkeys(("gamma", "beta", "f", "noncentral_chisquare"), (float, 0.3, 1.7)),
    **dict.fromkeys(("vonmises", "lognormal", "wald"), (float, 0.3, 1.7)),
    "noncentral_f": (float, 0.3, 1.7, 2.1),
    "binomial": (np.int64, 170, 0.3),
    "negative_binomial": (np.int64, 1.7, 0.3),
    "hypergeometric": (np.int64, 17, 30, 12),
    **dict.fromkeys(("geometric", "logseries"), (np.int64, 0.3)),
    "zipf": (np.int64, 1.7),
}
MODERN = {name: _exported(name, *rest) for name, rest in (_SHARED | _OF_GENERATOR).items()}
LEGACY = {n: _exported(n, *rest, front=np.random.RandomState) for n, rest in _SHARED.items()}
SINGLE = {
    "standard_normal": _exported("standard_normal", np.float32),
    "standard_exponential": _exported("standard_exponential", np.float32),
    "standard_gamma": _exported("standard_gamma", np.float32, 1.75),
}
# These two are `start + scale * x` in the program, unless NumPy rounds that only once.
FUSED_NORMAL = _exported("normal", float, 0.3, 1.7)
FUSED_UNIFORM = _sampler(
    "fused_uniform",
    np.random.Generator,
    partial(_by_symbol, "random_uniform"),
    2,
    40,
    partial(
        _is_behind, np.random.RandomState, "uniform", "random_uniform", float, (1, 4), (1.0, 3.0)
    ),
    "random_uniform",
    raises_flags=True,
)


# What we draw ourselves


@cache
def rounds_each_step() -> bool:
    """Whether NumPy was built without fusing products with sums, as compilers do on some CPUs."""
    plain, moved = (np.random.RandomState(np.random.PCG64(1)) for _ in range(2))
    return bool((1.0 + 3.0 * plain.random(_SAMPLES) == moved.uniform(1, 4, _SAMPLES)).all())


def _is_ziggurat(z: ziggurats.Ziggurat) -> bool:
    return ziggurats.tables(z) is not None and _is_behind(
        np.random.Generator, z.method, f"random_{z.method}", float, (), ()
    )


def _scales_words() -> bool:
    """A Generator's integers are the high half of a word times the range, and its reals the high
    bits of a word. No word of these few is rejected.
    """
    words = np.random.PCG64(1).random_raw(4)
    for dtype, count in ((np.uint8, 4), (np.uint16, 8), (np.uint32, 16), (np.uint64, 2**40)):
        parts, bits = words.view(dtype).tolist(), 8 * np.dtype(dtype).itemsize
        drawn = np.random.default_rng(1).integers(0, count, len(parts), dtype)
        if drawn.tolist() != [part * count >> bits for part in parts]:
            return False
    for real, parts, unused in ((float, words, 11), (np.float32, words.view(np.uint32), 8)):
        scale = 2.0 ** (unused - 8 * parts.itemsize)
        drawn = np.random.default_rng(1).random(len(parts), real)
        if drawn.tolist() != [(part >> unused) * scale for part in parts.tolist()]:
            return False
    return True


def _uniform(generator: Any, out: _Array) -> Any:
    if isinstance(generator, random.Random):
        return [generator.random() for _ in out]
    return np.random.Generator(generator).random(len(out), out.dtype)


def _integers(method: str, generator: Any, out: _Array, span: int) -> Any:
    """From 0 to `span` inclusive."""
    unsigned = out.dtype if out.dtype == bool else np.dtype(f"u{out.itemsize}")
    return getattr(generator, method)(0, span + 1, len(out), unsigned).view(out.dtype)


def _partners(generator: Any, out: _Array, last: int) -> Any:
    """The places with which a shuffle swaps the one at `last`, and those before it."""
    return [generator.randint(0, last - k + 1, dtype=np.uint64) for k in range(len(out))]


def _each(method: str, generator: Any, out: _Array, argument: int) -> Any:
    return [getattr(generator, method)(argument) for _ in out]


def _legacy(method: str, parameters: int, keeps: Kept | None) -> Sampler:
    """NumPy promises never to change these."""
    return _sampler(
        f"legacy_{method}",
        np.random.RandomState,
        partial(_by_method, method),
        parameters,
        100,
        (lambda: True) if method == "standard_exponential" else rounds_each_step,
        "random_poisson" if method == "negative_binomial" else None,
        keeps=keeps,
        raises_flags=parameters > 0,
    )


_is_scaled = cache(_scales_words)
UNIFORM = _sampler("uniform", random.Random, _uniform, 0, 12, _is_scaled)
SCALED = _sampler("scaled", np.random.Generator, partial(_integers, "integers"), 1, 12, _is_scaled)
MASKED = _sampler("masked", np.random.RandomState, partial(_integers, "randint"), 1, 16)
PARTNERS = _sampler("partners", np.random.RandomState, _partners, 1, 16)
BITS = _sampler("bits", random.Random, partial(_each, "getrandbits"), 1, 12)
BELOW = _sampler("below", random.Random, partial(_each, "_randbelow"), 1, 16)

MODERN["random"] = LEGACY["random"] = SINGLE["random"] = UNIFORM
for _z in (ziggurats.NORMAL, ziggurats.EXPONENTIAL):
    _draw, _check = partial(_by_method, _z.method), partial(_is_ziggurat, _z)
    MODERN[_z.method] = _sampler(
        _z.method, np.random.Generator, _draw, 0, 20, _check, f"random_{_z.method}"
    )
for _names, _count, _keeps in (
    ("standard_exponential", 0, None),
    ("pareto weibull power rayleigh geometric", 1, None),
    ("binomial", 2, Kept.SET_UP),
    ("standard_normal standard_cauchy", 0, Kept.SPARE),
    ("standard_gamma chisquare standard_t", 1, Kept.SPARE),
    ("gamma beta f lognormal wald negative_binomial", 2, Kept.SPARE),
):
    LEGACY |= {name: _legacy(name, _count, _keeps) for name in _names.split()}


# Setting and moving a state


def _seed(number: int, state: _Array, low: Any, high: Any) -> None:
    engine, words = ENGINES[number], words_of(ENGINES[number])
    assert words is not None
    state[:] = words(engine.kind(int(low) | int(high) << 64))


def _seed_twister(number: int, state: _Array, seed: Any) -> None:
    with _borrowed(number, state) as source:
        generator = source if isinstance(source, random.Random) else np.random.RandomState(source)
        generator.seed(int(seed))


def _advance(number: int, state: _Array, steps: Any) -> None:
    with _borrowed(number, state) as source:
        source.random_raw(int(steps), output=False)


def _claim(number: int, state: _Array, counter: _Array, turn: _Array) -> None:
    turn[...] = counter
    counter += 1


def _chore(name: str, uses: str, oracle: Callable[..., None]) -> Routine:
    return row(f"draws.{name}", Convention.DRAW, uses, oracle=oracle, is_reentrant=True)


# From 128 bits of entropy, by way of a SeedSequence.
SEED = _chore("seed", "vwvv", _seed)
# As `random.seed` or `np.random.seed` does with an integer, according to the engine.
SEED_TWISTER = _chore("seed_twister", "vwv", _seed_twister)
# By so many 64-bit words, in logarithmic time. Only the PCG engines can.
ADVANCE = _chore("advance", "vuv", _advance)
# Between these two, no other thread of the call draws. The first numbers the turns, in order.
CLAIM = _chore("claim", "vuuw", _claim)
UNCLAIM = _chore("unclaim", "vu", lambda number, state: None)
# No statement calls this one. The back end runs the samplers that `can_guess` through it.
IN_PARTS = row("draws.draw_in_parts", Convention.OWN, "")


def is_divisible(s: Extern) -> bool:
    """Whether this fills a run, and filling its parts in turn would give the same."""
    if s.routine not in SAMPLERS or s.routine is PARTNERS.routine:
        return False
    if s.routine in (SCALED.routine, MASKED.routine):  # narrow integers share a word
        return s.windows[1].func.dtype.itemsize >= 4
    return True


def can_skip(s: Extern) -> bool:
    """Whether each element takes one word, and the engine can ADVANCE."""
    is_pcg = "inc_low" in engine_in(s).at
    return is_pcg and s.routine is UNIFORM.routine and s.windows[1].func.dtype == np.float64


def can_guess(s: Extern) -> bool:
    """Whether nearly each element takes one word, and the engine can ADVANCE."""
    methods = ziggurats.NORMAL.method, ziggurats.EXPONENTIAL.method
    return "inc_low" in engine_in(s).at and any(s.routine is MODERN[m].routine for m in methods)


def engine_in(s: Extern) -> Engine:
    number = s.arguments[0]
    assert isinstance(number, Const)
    return ENGINES[int(number.value)]
