"""Random expressions whose every bit the contract fixes.

What may be rounded differently works on `whole` numbers, where it is exact, or is rounded to one.
Adding zero removes the sign of a zero where that is left open. Each template is safe for any
operands of the dtypes that it was made for, so the reducer may swap them for others.
"""

import math

import numpy as np

from tests.fuzz.scope import Rejected

DTYPES = {
    **{"float64": 12, "float32": 7, "int64": 4, "int32": 3, "uint8": 2, "bool_": 2},
    **dict.fromkeys(("int8", "int16", "uint16", "uint32", "uint64", "float16"), 0.8),
    **dict.fromkeys(("complex64", "complex128"), 0.8),
}

# Templates, by the kinds of dtype that all their operands must have.
_UNARY = {
    "biufc": ["(-{0})", "np.conj({0})", "np.isnan({0})", "np.isfinite({0})", "np.logical_not({0})"],
    "biuf": ["abs({0})", "np.square({0})", "np.sqrt(abs({0}))", "np.sqrt({0})", "np.floor({0})"],
    "iuf": ["np.sign({0})", "np.rint({0})", "(np.clip({0}, 1, 6) + 0)"],
    "biu": ["(~{0})", "({0} >> 2)", "({0} << 3)", "({0} // 3)", "({0} % 7)", "({0} ** 3)"],
    "f": [
        "np.rint(np.sin(whole({0})) * 16)",
        "np.rint(np.exp(whole({0}) / 16) * 4)",
        "np.rint(np.log(abs(whole({0})) + 1) * 8)",
        "np.rint(np.tanh(whole({0}) / 8) * 9)",
        "np.trunc({0})",
        "np.ceil({0})",
    ],
    "c": ["{0}.real", "{0}.imag"],
}
_BINARY = {
    "biufc": ["({0} + {1})", "({0} - {1})"] * 4 + ["({0} == {1})", "np.logical_and({0}, {1})"],
    "biuf": ["({0} * {1})"] * 4 + ["({0} / {1})", "({0} < {1})", "({0} >= {1})"],
    "iuf": [
        "(np.maximum({0}, {1}) + 0)",
        "(np.minimum({0}, {1}) + 0)",
        "(np.fmax({0}, {1}) + 0)",
        "({0} // {1})",
        "({0} % {1})",
    ],
    "biu": ["({0} & {1})", "({0} | {1})", "({0} ^ {1})", "({0} << {1})", "({0} >> {1})"],
    "fc": ["(whole({0}) * whole({1}) + 0)"],
}
_INTEGER = [
    *(f"({{0}} {operator} {{1}})" for operator in "+-+-&^|"),
    *("({0} * 3)", "({0} // 2)", "({0} // -3)", "({0} % 4)", "({0} >> 1)", "({0} % 50 * {1})"),
    *("min({0}, {1})", "max({0}, {1})", "abs({0})", "({0} if {1} < {2} else {1})"),
]
# `{how}` stands for the axis and keepdims.
_REDUCTIONS = {
    "biufc": ["np.any({0}{how})", "np.all({0}{how})", "np.count_nonzero({0}{how})"],
    "biuf": ["np.argmax({0}{how})", "np.argmin({0}{how})", "np.mean(whole({0}){how})"],
    "biu": ["np.sum({0}{how})"] * 4 + ["np.prod({0}{how})", "np.max({0}{how})", "np.min({0}{how})"],
    "f": ["(np.max({0}{how}) + 0)", "(np.min({0}{how}) + 0)"] * 2,
    "fc": ["np.sum(whole({0}){how})"] * 6,
}


def _template(g, table, *operands):
    kinds = {e.kind for e in operands}
    return g.among([t for allowed, ts in table.items() if kinds <= set(allowed) for t in ts])


def random_dtype(g):
    return g.random.choices(list(DTYPES), list(DTYPES.values()))[0]


def converted(g, e, dtype):
    """`e`, changed so that a cast to the dtype is defined."""
    kind = np.dtype(dtype).kind
    if e.kind == "c" and kind != "c":
        e = g.expression("{0}.real", e)
    if e.kind == "f" and kind in "iu":
        e = g.expression("abs(whole({0}))" if kind == "u" else "whole({0})", e)
    return e


def cast(g, e, dtype):
    name = np.dtype(dtype).type.__name__
    return g.expression(f"{{0}}.astype(np.{name})", converted(g, e, dtype))


# Expressions that broadcast to a given shape


def shaped(g, shape, depth):
    return g.attempt(_LEAVES if depth <= 0 else _SHAPED, shape, depth - 1)


def strong(g, shape, depth):
    """Not a Python number: two of those would follow Python's arithmetic, not NumPy's."""
    for _ in range(6):
        if not (e := shaped(g, shape, depth)).is_python:
            return e
    raise Rejected


def exactly(g, shape, depth):
    for _ in range(3):
        if (e := strong(g, shape, depth)).shape == shape:
            return e
    return g.expression(f"np.broadcast_to({{0}}, {g.shape(shape)})", e)


def condition(g, shape, depth, make=strong):
    e = make(g, shape, depth)
    if e.kind == "b":
        return e
    e = converted(g, e, float)
    return g.expression(f"({{0}} {g.pick('<', '>', '>', '!=')} {g.pick(0, 0, 1, 3, 30)})", e)


def indices(g, shape, extent, depth):
    """An integer array that is in range for the extent; now and then, only for the first call."""
    e = exactly(g, shape, depth)
    if e.kind != "i" or e.dtype.itemsize < 2:
        e = cast(g, e, g.pick("int64", "int32"))
    limit = g.extent(extent)
    forms = [f"({{0}} % ({limit}))"] * 4 + [f"({{0}} % ({limit}) - ({limit}))", "{0}"]
    return g.expression(g.among(forms), e)


def integer(g, depth):
    """Source for a Python int that stays far below 2**63."""
    if depth <= 0:
        names = [name for name, value in g.values.items() if type(value) is int]
        return g.among([*names, *(name for name, _ in g.counters * 3), "1", "2", "(-3)", "7"])
    return g.among(_INTEGER).format(*(integer(g, depth - 1 - g.chance(0.4)) for _ in range(3)))


def position(g, extent):
    """Source for one index into an axis."""
    if extent and g.chance(0.1):
        return f"{integer(g, 2)} % ({g.extent(extent)})"
    fitting = [name for name, turns in g.counters if turns <= extent]
    if fitting and g.chance(0.85):
        return g.pick("{}", "{}", "{}", "{} - 1", "-1 - {}").format(g.among(fitting))
    return str(g.among([k for k in (0, 1, 2, -1, -2) if -extent <= k < extent]))


def _window(g, have, want):
    """Source for a slice that takes `want` of `have` elements."""
    spare = have - want
    if spare == 0:
        return "::-1" if g.chance(0.1) else ":"
    if want == (have + 1) // 2 and g.chance(0.7):
        return g.pick("::2", "::-2")
    if spare <= 4:
        start = g.random.randint(0, spare)
        return f"{start or ''}:{start - spare or ''}"
    return g.pick(f":{g.extent(want)}", f"1:{g.extent(want)} + 1")


def fitted(g, e, shape):
    """A view of `e` that broadcasts to the shape."""
    if not e.shape:
        return e
    free, sources = list(range(len(e.shape))), []
    for want in reversed(shape):
        near = [axis for axis in free if 0 <= e.shape[axis] - want <= 4]
        fitting = near or [axis for axis in free if e.shape[axis] >= want]
        axis = None
        if fitting and g.chance(0.93):
            axis = fitting[-1] if g.chance(0.8) else g.among(fitting)
            free.remove(axis)
        sources.insert(0, axis)
    keys = [
        position(g, have) if axis in free else _window(g, have, shape[sources.index(axis)])
        for axis, have in enumerate(e.shape)
    ]
    template = "{0}" if set(keys) == {":"} else f"{{0}}[{', '.join(keys)}]"
    kept = [axis for axis in sources if axis is not None]
    if kept != sorted(kept):
        order = tuple(sorted(kept).index(axis) for axis in kept)
        template += ".T" if len(kept) == 2 else f".transpose{order}"
    if kept and None in (tail := sources[sources.index(kept[0]) :]):
        template += f"[{', '.join('None' if axis is None else ':' for axis in tail)}]"
    return e if template == "{0}" else g.expression(template, e)


def _variable(g, shape, depth):
    return fitted(g, g.array(), shape)


def _scalar(g, shape, depth):
    if g.chance(0.1):
        return g.expression(integer(g, 2))
    if g.chance(0.5):
        return g.variable(lambda value: np.ndim(value) == 0)
    return g.expression(g.pick("2", "3", "(-1)", "0", "0.5", "0.1", "(-2.5)", "True", "100"))


def _unary(g, shape, depth):
    e = strong(g, shape, depth)
    return g.expression(_template(g, _UNARY, e), e)


def _binary(g, shape, depth):
    operands = [strong(g, shape, depth), shaped(g, shape, depth)]
    g.random.shuffle(operands)
    return g.expression(_template(g, _BINARY, *operands), *operands)


def _where(g, shape, depth):
    arms = strong(g, shape, depth), shaped(g, shape, depth - 1)
    return g.expression("np.where({0}, {1}, {2})", condition(g, shape, depth - 1), *arms)


def _cast(g, shape, depth):
    return cast(g, strong(g, shape, depth), random_dtype(g))


def _nested(g, shape, depth):
    return fitted(g, anything(g, depth + 1), shape)


def _counting(g, shape, depth):
    return fitted(g, g.expression(f"np.arange({g.extent(g.among(shape))})"), shape)


_LEAVES = {_variable: 10, _scalar: 2, _counting: 0.4}
_SHAPED = {_variable: 4, _scalar: 1, _binary: 9, _unary: 3, _where: 1.5, _cast: 1, _nested: 2}


# Expressions of any shape


def anything(g, depth):
    return g.attempt(_ANYTHING, depth - 1)


def _operand(g, depth):
    """An array, and one of its axes."""
    e = g.array() if depth <= 0 or g.chance(0.4) else anything(g, depth)
    return e, g.among(range(len(e.shape)))


def along(axis, key):
    return f"[{':, ' * axis}{key}]"


def _elementwise(g, depth):
    margin = g.pick(0, 0, 0, 1, 2)
    shape = tuple(max(n - margin * g.chance(0.7), 0) for n in g.array().shape)
    return _binary(g, shape, depth)


def _outer(g, depth):
    return _binary(g, tuple(g.random.sample(list(g.sizes.values()), g.pick(2, 2, 3))), depth)


def _stencil(g, depth):
    e = g.array()
    radii = [g.pick(0, 1, 2, 2) for _ in e.shape]
    taps = []
    for _ in range(g.pick(2, 3, 4)):
        starts = [g.random.randint(0, r) for r in radii]
        keys = [f"{s or ''}:{s - r or ''}" for s, r in zip(starts, radii, strict=True)]
        taps.append(f"{{0}}[{', '.join(keys)}]")
    return g.expression(f"({g.pick(' + ', ' + ', ' - ').join(taps)})", e)


def slices(g, e):
    """Source for a basic index of `e`."""
    forms = [":", ":", ":", "1:", ":-1", "1:-1", "1:-1", "2:", "::2", "1::3", "::-1", "-3:", ":4"]
    for name, _ in g.counters:
        forms += [f":{name}", f"{name}:", f"{name} + 1:", f"{name}:{name} + 2"]
    forms += [g.pick("{}:", ":{}", "{}:{}", "{}::-1").format(integer(g, 1), integer(g, 1))]
    share = 0.4 if g.counters else 0.15
    return ", ".join(position(g, n) if n and g.chance(share) else g.among(forms) for n in e.shape)


def _view(g, depth):
    e, axis = _operand(g, depth)
    forms = [f"{{0}}[{slices(g, e)}]"] * 5 + [
        "{0}.T",
        f"np.swapaxes({{0}}, 0, {axis})",
        f"np.flip({{0}}, {axis})",
        f"{{0}}{along(axis, 'None')}",
        "{0}.copy()",
    ]
    return g.expression(g.among(forms), e)


def _reshape(g, depth):
    e, axis = _operand(g, depth)
    forms = ["{0}.ravel()", "{0}.flatten()", "{0}.reshape(-1)", "{0}.reshape(-1, 1)"]
    forms += [
        f"{{0}}.reshape({g.extent(e.shape[axis])}, -1)",
        f"{{0}}.reshape{g.shape(e.shape[::-1])}",
    ]
    forms += [f"{{0}}.reshape(-1, {k})" for k in (2, 3) if math.prod(e.shape) % k == 0]
    return g.expression(g.among(forms), e)


def _reduction(g, depth):
    e, axis = _operand(g, depth + 1)
    how = g.pick(*[f", axis={axis}"] * 3, ", axis=-1", ", axis=(0, -1)", "")
    how += ", keepdims=True" * g.chance(0.3)
    return g.expression(_template(g, _REDUCTIONS, e).replace("{how}", how), e)


def _centred(g, depth):
    """An array against a reduction of itself, as in softmax."""
    e = g.array()
    how = f", axis={g.among(range(len(e.shape)))}, keepdims=True"
    reduced = g.expression(_template(g, _REDUCTIONS, e).replace("{how}", how), e)
    return g.expression(_template(g, _BINARY, e, reduced), e, reduced)


def _scan(g, depth):
    e, axis = _operand(g, depth)
    forms = {
        "biufc": [f"np.cumsum({{0}}, axis={axis})", f"np.diff({{0}}, axis={axis})"],
        "iuf": [f"np.cumprod({{0}}, axis={axis})", f"(np.maximum.accumulate({{0}}, {axis}) + 0)"],
    }
    return g.expression(_template(g, forms, e), e)


def _gather(g, depth):
    e, axis = _operand(g, depth)
    shape = g.array().shape[: g.pick(1, 1, 2)]
    first = indices(g, shape, e.shape[axis], depth)
    if axis + 1 < len(e.shape) and g.chance(0.4):
        second = indices(g, shape, e.shape[axis + 1], depth - 1)
        return g.expression("{0}" + along(axis, "{1}, {2}"), e, first, second)
    forms = "{0}" + along(axis, "{1}"), f"np.take({{0}}, {{1}}, axis={axis})"
    return g.expression(g.among(forms), e, first)


def _selection(g, depth):
    e, axis = _operand(g, depth)
    return g.expression("{0}[{1}]", e, condition(g, e.shape[: axis + 1], depth, exactly))


def _rearranged(g, depth):
    e, axis = _operand(g, depth)
    mode = g.pick("constant", "constant", "edge", "wrap", "reflect")
    forms = [f"np.roll({{0}}, {g.pick(1, -1, 2, -5, 'k')}, axis={axis})"] * 4 + [
        "np.roll({0}, 1)",
        f"np.pad({{0}}, {g.pick(1, 2, (0, 1), (3, 1))}, mode='{mode}')",
        f"np.pad({{0}}, 1, mode='{mode}')",
        f"np.repeat({{0}}, 2, axis={axis})",
        "np.tile({0}, 2)",
        g.pick("np.triu({0})", "np.tril({0}, -1)"),
    ]
    return g.expression(g.among(forms), e)


def _joined(g, depth):
    e, axis = _operand(g, depth)
    function, shape = g.pick("concatenate", "concatenate", "stack"), list(e.shape)
    if function == "concatenate":
        shape[axis] = g.pick(1, shape[axis], g.among(g.sizes.values()))
    parts = [e, *(exactly(g, tuple(shape), depth) for _ in range(g.pick(1, 1, 2)))]
    g.random.shuffle(parts)
    listed = ", ".join(f"{{{k}}}" for k in range(len(parts)))
    return g.expression(f"np.{function}([{listed}], axis={axis})", *parts)


def _product(g, depth):
    e, _ = _operand(g, depth)
    columns = g.pick((), (g.among(g.sizes.values()),))
    operands = e, exactly(g, (e.shape[-1], *columns), depth)
    exact = all(x.kind in "bi" for x in operands)
    return g.expression("({0} @ {1})" if exact else "(whole({0}) @ whole({1}) + 0)", *operands)


def _library(g, depth):
    e, axis = _operand(g, depth)
    forms = {
        "biufc": [
            f"np.lib.stride_tricks.sliding_window_view({{0}}, 3, axis={axis})",
            "np.diagonal({0})",
            "np.diag({0})",
            "np.rot90({0})",
            "np.flatnonzero({0})",
            f"np.append({{0}}, {{0}}, axis={axis})",
            "np.subtract.outer({0}[:5], {0})",
        ],
        "iuf": [
            "(np.einsum('...i,...i->...', whole({0}), whole({0})) + 0)",
            "(np.einsum('ij,kj->ki', whole({0}), whole({0})) + 0)",
            "(np.convolve(whole({0}), whole({0}[:3]), 'same') + 0)",
            "(np.trace(whole({0})) + 0)",
            "np.bincount(abs(whole({0})).astype(int), weights=whole({0}))",
            f"np.take_along_axis({{0}}, np.argmax({{0}}, {axis}, keepdims=True), {axis})",
            "np.select([{0} > 2, {0} < 0], [{0}, -{0}], 1)",
        ],
        "f": ["np.nan_to_num({0})", f"np.gradient({{0}}, axis={axis})"],
    }
    return g.expression(_template(g, forms, e), e)


def _untraceable(g, depth):
    """This splits the function into regions."""
    e, axis = _operand(g, depth)
    return g.expression(f"np.roll(opaque({{0}}), 1, axis={axis})", e)


def _created(g, depth):
    e = g.array()
    function = g.pick("zeros", "ones")
    if g.chance(0.5):
        return g.expression(f"np.{function}_like({{0}})", e)
    return g.expression(f"np.{function}({g.shape(e.shape)}, np.{random_dtype(g)})")


_ANYTHING = {
    _elementwise: 8,
    _outer: 1,
    _stencil: 4,
    _view: 3,
    _reshape: 1.5,
    _reduction: 5,
    _centred: 1.5,
    _scan: 1,
    _gather: 1.5,
    _selection: 0.6,
    _rearranged: 2,
    _joined: 1.2,
    _product: 1,
    _library: 1.5,
    _untraceable: 0.5,
    _created: 1,
}
