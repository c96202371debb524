"""What the sweep calls. The functions come from the tracer's own tables, and their arguments from
trying the forms below.
"""

import copy
import functools
import math
import operator
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from tracer.arrays import dispatch, registry
from tracer.ir.ops import OPS
from tracer.python.draws.methods import METHODS

Function = Callable[..., Any]
Forms = dict[str, str]  # for each kind of call; the first of them that NumPy takes is used

OPERANDS = ("float64:C", "float32:F", "int64:C", "int8:F", "bool:C")  # F also strides vectors

# Letters stand for arguments; see `argument`.
_FORMS = {
    "vectors": "v u vv uu sv v2 vi bv L vss bvv vbv viv n n2",
    "matrices": "m mm mv m2 m01 M q qw",
    "axis 0": "m m2 M",
    "axis 1": "m m2 M",
    "sparse": "b bv vb bvv vb2",
    "dense": "b bv vb bvv vb2",
}
_LINALG = {"vectors": "v vv", "matrices": "q qw q2", "stacks of 3": "k kk", "stacks of 8": "k kk"}
_DRAWS = {"size": "n 3n pn 23n 3pn 123n 332n an 3an", "vectors": "v u vv vu vvv nP n nn"}
_DENSITIES = {"sparse": 0.001, "dense": 0.999}  # of masks; otherwise a half


class Case(NamedTuple):
    name: str
    kind: str
    operands: str


class Row(NamedTuple):
    function: Function
    forms: Forms
    first: str = ""  # the letters that every form starts with
    is_typed: bool = True  # whether other operands would run other code


def _numbers(size: int, dtype: str, seed: int) -> Any:
    numbers = np.random.default_rng(seed).random(size)
    return numbers < 0.5 if dtype == "bool" else (numbers * 50 + 1).astype(dtype)


@functools.cache
def argument(letter: str, size: int, operands: str, kind: str = "", seed: int = 0) -> Any:
    dtype, order = operands.split(":")
    rng, side = np.random.default_rng(seed), math.isqrt(size)

    def like(letter: str, size: int = size, seed: int = seed) -> Any:
        return argument(letter, size, operands, "", seed)

    match letter:
        case "v":
            step = 2 if order == "F" else 1
            return _numbers(size * step, dtype, seed)[::step]
        case "u":
            return like("v") / np.float32(52)
        case "s":
            return np.sort(like("v"))
        case "w":
            return like("v", side)
        case "l":
            return like("v").tolist()
        case "P":
            return like("v") / like("v").sum()
        case "a":
            return like("P", 4)
        case "m":
            numbers = argument("v", size, f"{dtype}:C", "", seed)
            return numbers[: side * side].reshape(side, side, order=order)
        case "t":
            return like("v")[: size // 8 * 8].reshape(-1, 8)
        case "q" | "k":  # positive definite
            side = side if letter == "q" else int(kind[-1])
            stack = rng.random((max(size // side**2, 1), side, side))
            stack = (stack + stack.swapaxes(1, 2) + 2 * side * np.eye(side)).astype(dtype, order)
            return stack[0] if letter == "q" else stack
        case "b":
            return rng.random(size) < _DENSITIES.get(kind, 0.5)
        case "i":
            return rng.integers(0, size, size)
        case "L" | "M":
            return tuple(like("v" if letter == "L" else "m", seed=k) for k in range(2))
        case "R" | "C":  # five entries in each line, and as many lines as "t" has
            lines = size // 8
            across = (np.arange(lines)[:, None] + rng.integers(0, 200, (lines, 5))) % lines
            parts = like("v", 5 * lines), np.sort(across).ravel(), 5 * np.arange(lines + 1)
            compressed = scipy.sparse.csr_array if letter == "R" else scipy.sparse.csc_array
            return compressed(parts, (lines, lines))
        case "c":
            return like("v", size // 8)
        case "G" | "S":
            return rng if letter == "G" else np.random.RandomState(seed)
    return {"n": size, "p": 0.3}.get(letter) or int(letter)


def _set_item(array: Any, key: Any, value: Any) -> None:
    array[key] = value


def _numpys() -> Iterator[tuple[str, Row]]:
    dispatch.load_all()
    for name, traced in registry.METHODS.items():
        if hasattr(np.ndarray, name) and traced not in registry.FUNCTIONS.values():
            yield name, Row(getattr(np.ndarray, name), _FORMS)
    seen = set()  # one name will do for each implementation
    for function, traced in registry.FUNCTIONS.items():
        home = getattr(function, "__module__", None) or ""
        if hasattr(function, "__name__") and "array_api_compat" not in home and traced not in seen:
            seen.add(traced)
            family = next((f"{x}." for x in ("scipy.fft", "fft", "linalg") if x in home), "")
            forms = _FORMS | _LINALG if family == "linalg." else _FORMS
            yield family + function.__name__, Row(function, forms)
    for op in OPS.values():
        if op.ufunc:
            yield op.name, Row(op.ufunc, {"vectors": _FORMS["vectors"]})
    yield "getitem", Row(lambda array, key: array[key], _FORMS)
    yield "setitem", Row(_set_item, _FORMS)
    yield "iadd", Row(lambda a, b: operator.iadd(a, b), _FORMS)


def _draws() -> Iterator[tuple[str, Row]]:
    for front, letter in (np.random.Generator, "G"), (np.random.RandomState, "S"):
        for name in METHODS[front]:
            forms = {"vectors": "n"} if name == "seed" else _DRAWS
            yield f"{front.__name__}.{name}", Row(getattr(front, name), forms, letter, False)


# Those that the tables do not list, and then some that leave compiled code little to gain.
_OTHERS: dict[str, tuple[str, Function]] = {
    "random.default_rng": ("n", np.random.default_rng),
    "random.RandomState": ("n", np.random.RandomState),
    "random.rand": ("n", np.random.rand),
    "random.randn": ("n", np.random.randn),
    "Generator.choice without replacement": ("Gn", lambda g, n: g.choice(n, n // 2, False)),
    "Generator.choice with p": ("GnP", lambda g, n, p: g.choice(n, n, p=p)),
    "Random": ("n", random.Random),
    "Random.random": ("", random.random),
    "Random.gauss": ("01", random.gauss),
    "Random.randint": ("0n", random.randint),
    "Random.choice": ("l", random.choice),
    "Random.choices": ("ln", lambda items, n: random.choices(items, k=n)),
    "Random.sample": ("l3", random.sample),
    "Random.shuffle": ("l", random.shuffle),
    "sorted": ("l", sorted),
    "list.sort": ("l", lambda items: items.sort()),
    "stable argsort": ("v", lambda x: np.argsort(x, kind="stable")),
    "histogramdd of three": ("t", lambda t: np.histogramdd(t[:, :3])),
    "as_strided": ("v", lambda x: np.lib.stride_tricks.as_strided(x, (2, 2), (8, 8))),
    "csr @ vector": ("Rc", operator.matmul),
    "csc @ vector": ("Cc", operator.matmul),
    "csr @ matrix": ("Rt", operator.matmul),
    "csc @ matrix": ("Ct", operator.matmul),
    "csr.diagonal": ("R", lambda a: a.diagonal()),
    "argmax + argmin": ("b", lambda mask: mask.argmax() + mask.argmin()),
    "any and all": ("bb", lambda a, b: a.any() and b.all()),
    "sparse: sum under a mask": ("vb", lambda x, mask: x[mask].sum()),
    "sparse: exp under a mask": ("vb", lambda x, mask: np.exp(x[mask]).sum()),
    "root of a dot": ("vv", lambda x, y: np.sqrt(x @ y)),
    "two dots": ("vv", lambda x, y: x @ y + y @ y),
    "matrix @ vector + 1": ("mw", lambda a, x: a @ x + 1),
    "vector @ matrix + 1": ("mw", lambda a, x: x @ a + 1),
    "flattened transpose * 2": ("m", lambda a: a.T.ravel() * 2),
}


@functools.cache
def rows() -> dict[str, Row]:
    found = dict((*_numpys(), *_draws()))
    for name, (form, function) in _OTHERS.items():
        kind = "sparse" if name.startswith("sparse") else "vectors"
        found[name] = Row(function, {kind: form}, is_typed=False)
    return dict(sorted(found.items()))


def cases_of(name: str) -> Iterator[Case]:
    row = rows()[name]
    for kind in row.forms:
        for operands in OPERANDS[: None if row.is_typed and kind not in _DENSITIES else 1]:
            if "stacks" not in kind or "float" in operands:
                yield Case(name, kind, operands)


def caller(case: Case) -> Function:
    function = rows()[case.name].function
    if case.kind == "size":
        return lambda *args: function(*args[:-1], size=args[-1])
    if case.kind.startswith("axis"):
        axis = int(case.kind[-1])
        return lambda *args: function(*args, axis=axis)
    return lambda *args: function(*args)


def _elements(result: Any) -> int:
    if isinstance(result, tuple | list):
        return sum(map(_elements, result))
    return result.size if isinstance(result, np.ndarray) else 1


def arguments_for(case: Case) -> Callable[[int], list[Any]] | None:
    """They are a function of the size. Cases share them, unless one writes to them."""
    row, plain = rows()[case.name], caller(case)

    def arguments(form: str, size: int) -> list[Any]:
        kinds = [case.kind if x in "bk" else "" for x in form]
        return [argument(x, size, case.operands, kinds[k], k) for k, x in enumerate(form)]

    for form in (row.first + form for form in row.forms[case.kind].split(" ")):
        probes = [copy.deepcopy(arguments(form, size)) for size in (100, 400)]
        try:
            with np.errstate(over="raise", invalid="raise"):  # outside the function's domain
                small, large = (_elements(plain(*args)) for args in probes)
        except Exception:
            continue
        if case.operands != OPERANDS[0] and set(form) <= set("n0123"):
            break
        pairs = zip(probes[1], arguments(form, 400), strict=True)
        writes = any(not np.array_equal(*p) for p in pairs if isinstance(p[0], np.ndarray | list))
        is_square, own = large > 7 * small, copy.deepcopy if writes else list
        return lambda size: own(arguments(form, math.isqrt(size) if is_square else size))
    return None
