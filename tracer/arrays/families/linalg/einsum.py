"""`einsum`. NumPy, run on tiny samples, judges the call and gives its dtype and memory order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from math import prod
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import deliver
from tracer.arrays.families.linalg.contractions import Label, Sizes, Term, contract
from tracer.arrays.registry import implements
from tracer.arrays.values.arguments import as_array, same_extents, to_dtype, unwrapped
from tracer.arrays.values.array import Array
from tracer.arrays.values.broadcasting import broadcast
from tracer.arrays.values.elements import ask_numpy
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import static_int
from tracer.building.builder import current
from tracer.ir.expr import DType, Expr
from tracer.ir.index import AXES, ONE
from tracer.traces.refusals import Unsupported

_LETTERS = ascii_uppercase + ascii_lowercase
_MAX_LABELS = 14  # the samples have two elements along each
_MAX_SAMPLE = 10**7  # products in the einsum of the samples
_TYPICAL_EXTENT = 100


def _spelled(sublist: Any) -> str:
    if not isinstance(sublist, tuple | list):
        raise Unsupported("these subscripts of einsum")
    numbers = [None if label is ... else static_int(label) for label in sublist]
    if not all(n is None or 0 <= n < len(_LETTERS) for n in numbers):
        current().raises("subscript is not within the valid range")
    return "".join("..." if n is None else _LETTERS[n] for n in numbers)


def _subscripts_and_operands(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if args and type(args[0]) is str:
        return args[0], args[1:]
    inputs = ",".join(map(_spelled, args[1::2]))
    if len(args) % 2:
        return f"{inputs}->{_spelled(args[-1])}", args[:-1:2]
    return inputs, args[::2]


def _labels(word: str, width: int) -> list[Label]:
    """The axes under an ellipsis are numbered from their end, as they broadcast."""
    before, dots, after = word.partition("...")
    return [*before, *range(-width if dots else 0, 0), *after]


def _parse(subscripts: str, arrays: Sequence[Array]) -> tuple[list[Term], list[Label]]:
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    words = inputs.split(",")
    if len(words) != len(arrays):
        current().raises("the subscripts and the operands of einsum differ in number")
    widths = [a.ndim - len(word.replace("...", "")) for word, a in zip(words, arrays, strict=True)]
    terms = [Term(a, _labels(w, n)) for a, w, n in zip(arrays, words, widths, strict=True)]
    if any(len(term.labels) != term.array.ndim for term in terms):
        current().raises("the subscripts of einsum do not match an operand's dimensions")
    if not arrow:
        counts = Counter(letter for letter in inputs if letter in _LETTERS)
        result = "..." + "".join(sorted(letter for letter, n in counts.items() if n == 1))
    return terms, _labels(result, max(widths))


def _sizes(terms: Sequence[Term]) -> dict[Label, Expr]:
    sizes: dict[Label, Expr] = {}
    for term in terms:
        own: dict[Label, Expr] = {}
        for label, extent in zip(term.labels, term.array.extents, strict=True):
            same_extents([own.setdefault(label, extent)], [extent], "a diagonal must be square")
        for label, extent in own.items():
            sizes[label] = broadcast([[sizes.get(label, ONE)], [extent]])[0]
    return sizes


def _shape(term: Term, lengths: Mapping[Label, int]) -> list[int]:
    pairs = zip(term.labels, term.array.extents, strict=True)
    return [1 if current().resolve(n) is ONE else lengths[label] for label, n in pairs]


def _path(
    subscripts: str, terms: Sequence[Term], sizes: Sizes, optimize: Any
) -> tuple[Any, dict[Label, int]]:
    """NumPy's steps for these very lengths, and small ones that rank as those do.

    Both decide the memory order of the result.
    """
    known = {label: current().specialise(size) for label, size in sizes.items()}
    lengths = {label: int(n) for label, n in known.items() if n is not None}
    ranked = sorted({1, *lengths.values()} - {0})
    small = {label: ranked.index(n) + 1 if n else 2 for label, n in lengths.items()}
    if len(lengths) < len(sizes) or prod(small.values()) > _MAX_SAMPLE:
        raise Unsupported("an optimised einsum whose memory order is not known")
    shaped = [np.broadcast_to(0.0, _shape(term, lengths)) for term in terms]
    return ask_numpy(np.einsum_path, subscripts, *shaped, optimize=optimize)[0], small


def _sample(term: Term, lengths: Mapping[Label, int]) -> np.ndarray[Any, Any]:
    array, shape = term.array, _shape(term, lengths)
    order = order_like(array)
    stored = np.zeros([shape[dim] if array.ranks[dim] else 1 for dim in order], array.dtype)
    return np.broadcast_to(stored.transpose([order.index(d) for d in range(array.ndim)]), shape)


def _in_pairs(terms: list[Term], output: list[Label], sizes: Sizes, dtype: DType) -> list[Term]:
    """Contract the pair with the smallest result, until one pair is left."""

    def volume(labels: Iterable[Label]) -> int:
        return prod(int(current().hint(sizes[label]) or _TYPICAL_EXTENT) for label in labels)

    def surviving(pair: Sequence[int]) -> list[Label]:
        needed = {*output, *(x for k, t in enumerate(terms) if k not in pair for x in t.labels)}
        return list(dict.fromkeys(x for k in pair for x in terms[k].labels if x in needed))

    while len(terms) > 2:
        pair = min(combinations(range(len(terms)), 2), key=lambda pair: volume(surviving(pair)))
        labels, chosen = surviving(pair), [terms[k] for k in pair]
        merged = Term(contract("einsum", chosen, labels, sizes, dtype), labels)
        terms = [*(term for k, term in enumerate(terms) if k not in pair), merged]
    return terms


@implements(np.einsum)
def einsum(
    *args: Any,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Any:
    subscripts, operands = _subscripts_and_operands(args)
    if not operands or type(optimize) not in (bool, str) or order not in ("K", "C", "F"):
        raise Unsupported("these arguments of einsum")
    terms, output = _parse(subscripts, [as_array(x) for x in operands])
    sizes = _sizes(terms)
    if max(len(sizes), *(term.array.ndim for term in terms)) > _MAX_LABELS:
        raise Unsupported(f"an einsum over more than {_MAX_LABELS} axes")
    if optimize and dtype is None and len({term.array.dtype for term in terms}) > 1:
        raise Unsupported("an optimised einsum of mixed dtypes, whose steps NumPy rounds apart")
    lengths = {label: 1 if current().resolve(n) is ONE else 2 for label, n in sizes.items()}
    if optimize and len(terms) > 2 and out is None and sum(lengths[x] > 1 for x in output) > 1:
        optimize, lengths = _path(subscripts, terms, sizes, optimize)
    samples = [_sample(term, lengths) for term in terms]
    options: dict[str, Any] = {"order": order, "casting": casting, "optimize": optimize}
    options |= {} if dtype is None else {"dtype": to_dtype(dtype)}
    model = ask_numpy(np.einsum, subscripts, *samples, **options)
    if out is None and np.may_share_memory(model, samples[0]):
        at = [AXES[output.index(label)] for label in terms[0].labels]
        return terms[0].array.remap([sizes[label] for label in output], at)
    dtype = to_dtype(model.dtype)
    if optimize:
        terms = _in_pairs(terms, output, sizes, dtype)
    layout = sorted(range(model.ndim), key=lambda dim: -model.strides[dim])
    result = contract("einsum", terms, output, sizes, dtype, layout)
    if out is None:
        return result if isinstance(model, np.ndarray) else unwrapped(result)
    return deliver(result, out)
