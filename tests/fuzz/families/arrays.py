"""Array code of every dtype and layout: expressions, writes, loops and branches."""

import math
import re
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np

from tests.fuzz import expressions as x
from tests.fuzz.case import Case, Node
from tests.fuzz.inputs import LAYOUTS, Input, make_arguments
from tests.fuzz.scope import MOST_ELEMENTS, Rejected

# Around the widths of vectors and tiles, with an empty axis and one of length 1.
_SIZES = (
    0,
    1,
    1,
    2,
    3,
    3,
    4,
    *range(5, 20),
    23,
    31,
    32,
    33,
    37,
    47,
    63,
    64,
    65,
    70,
    129,
    257,
    1030,
)
_MOST_TURNS = 300  # of a nest of loops
_LARGE = 1_000_000  # elements of the largest value: enough for tiles, and for waking threads


def small(g):
    g.sizes = _sizes(g)
    inputs = _inputs(g)
    body, results = _program(g, inputs, g.pick(_STRAIGHT, _ALL), g.pick(1, 2, 3, 4, 5, 7, 10))
    others = _sizes(g) if g.chance(0.7) else g.sizes
    if any(inner.body for statement in body for inner in statement.body):
        others = {name: min(n, max(g.sizes[name], 19)) for name, n in others.items()}  # few turns
    guard, forced = g.pick(None, "low", "high", "high"), g.pick(0, g.seed + 1, g.seed + 1)
    return Case(body, results, inputs, (g.sizes, others), guard, forced)


def large(g):
    """A program is written for small sizes, which are then scaled up."""
    g.sizes = dict(zip("nmk", g.random.sample([11, 17, 23], 3), strict=True))
    inputs = _inputs(g)
    body, results = _program(g, inputs, _STRAIGHT | {_time_steps: 6}, g.pick(1, 2, 3, 4))
    shapes = [np.shape(value) for value in g.values.values()]
    shapes += [e.shape for statement in body for e in statement.descendants()]
    scale = min(
        (_LARGE / math.prod(shape)) ** (1 / growing)
        for shape in shapes
        if all(shape) and (growing := sum(extent > 4 for extent in shape))
    )
    sizes = {name: int(n * scale) for name, n in g.sizes.items()}
    return Case(body, results, inputs, (sizes,), g.pick(None, "low", "high"))


def _program(g, inputs, productions, length):
    body, g.values = [], make_arguments(inputs, g.sizes, 0)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(length):
            body += _extension(g, productions, inputs, body)
    mentions = Counter(re.findall(r"\w+", "\n".join(map(str, body))))
    made = [name for name in g.values if name[0] in "vs"]
    kept = [name for name in made if name[0] == "s" or mentions[name] == 1 or g.chance(0.3)]
    return tuple(body), tuple(g.expression(name) for name in kept)


def _extension(g, productions, inputs, body):
    """More statements, if they run after the body. Leaves the variables as the whole run does."""
    try:
        new = g.attempt(productions, 2)
    except Rejected:
        new = []
    visible = list(g.values)
    g.values = make_arguments(inputs, g.sizes, 0)
    try:
        for statement in body + new:
            g.run(statement)
    except Rejected:
        return _extension(g, {lambda *_: []: 1}, inputs, body)
    g.values = {name: g.values[name] for name in visible if name in g.values}
    return new


def _sizes(g):
    while True:
        sizes = {name: g.among(_SIZES) for name in "nmk"}
        if math.prod(max(n, 1) for n in sizes.values()) <= MOST_ELEMENTS / 2:
            return sizes


def _inputs(g):
    inputs = []
    usual_dtype, plain = x.random_dtype(g), g.chance(0.4)
    usual_shape = tuple("nmk"[: g.pick(1, 1, 2, 2, 2, 3)])
    for name in "abcd"[: g.pick(1, 2, 2, 3, 4)]:
        dtype = usual_dtype if g.chance(0.6) else x.random_dtype(g)
        shape = usual_shape if g.chance(0.6) else tuple(g.random.sample("nmk", g.pick(1, 1, 2, 3)))
        layout = "C" if plain or g.chance(0.4) else g.among(LAYOUTS)
        alias = g.pick("a", "a[::-1]", "a[1:]", "a.T") if inputs and g.chance(0.08) else None
        inputs.append(Input(name, dtype, shape, layout, g.pick("small", "small", "wide"), alias))
    for name in "pq"[: g.pick(0, 1, 1, 2)]:
        python = Input(name, g.pick("float", "float", "int", "bool"), None)
        inputs.append(g.pick(python, python, Input(name, x.random_dtype(g), g.pick(None, ()))))
    return tuple(inputs)


# Each production gives a list of statements, and has run them once.


def _define(g, nesting):
    value = x.anything(g, g.pick(1, 1, 2, 2, 3))
    return [g.statement(f"{g.new_name('v')} = {{0}}", value)]


def _store(g, target, key, shape, *operands):
    """A statement that writes `target[key]`; the key's operands are numbered from 1."""
    value = x.converted(g, x.shaped(g, shape, g.pick(0, 1, 2)), target.dtype)
    operators = {"c": ["+=", "-="], "f": ["+=", "-=", "*=", "/="], "b": ["|=", "^="]}
    others = operators.get(target.kind, ["+=", "-=", "*=", "^="])
    operator = "=" if g.chance(0.6) else g.among(others)
    if target.kind in "iu" and np.result_type(target.dtype, value.dtype).kind == "f":
        operator = "=" if not shape else operator  # the result might not fit, and that is left open
    return [g.statement(f"{target}[{key}] {operator} {{0}}", value, *operands)]


def _write_slice(g, nesting):
    target = g.array(writeable=True)
    key = g.pick("...", *[x.slices(g, target)] * 4)
    return _store(g, target, key, g.expression(f"{target}[{key}]").shape)


def _write_element(g, nesting):
    target = g.array(writeable=True)
    return _store(g, target, ", ".join(x.position(g, n) for n in target.shape), ())


def _write_out(g, nesting):
    target = g.array(writeable=True)
    operands = [x.strong(g, target.shape, 1) for _ in range(2)]
    template = f"np.{g.pick('add', 'subtract')}({{0}}, {{1}}, out={target}"
    if g.chance(0.3):
        return [g.statement(template + ", where={2})", *operands, x.condition(g, target.shape, 1))]
    return [g.statement(template + ")", *operands)]


def _write_masked(g, nesting):
    target = g.array(writeable=True)
    name = g.new_name("mask")
    mask = g.statement(f"{name} = {{0}}.copy()", x.condition(g, target.shape, 1, x.exactly))
    if g.chance(0.5):
        return [mask, *_store(g, target, name, ())]
    value = x.converted(g, x.exactly(g, target.shape, 1), target.dtype)
    return [mask, g.statement(f"{target}[{name}] {g.pick('=', '+=')} {{0}}[{name}] + 1", value)]


def _scatter(g, nesting):
    target, count = g.array(writeable=True), g.array().shape[:1]
    where = g.expression("{0}.copy()", x.indices(g, count, target.shape[0], 1))
    shape = count + target.shape[1:]
    if g.chance(0.5):
        return _store(g, target, "{1}", shape, where)
    value = x.cast(g, x.strong(g, shape, 1), target.dtype)
    function = g.pick("add", "add", "subtract" if target.kind in "fc" else "maximum")
    return [g.statement(f"np.{function}.at({target}, {{0}}, {{1}})", where, value)]


def _rebind(g, nesting):
    old = g.array()
    value = x.exactly(g, old.shape, 2)
    if value.dtype != old.dtype or "broadcast_to" in value.template:
        value = x.cast(g, value, old.dtype)
    return [g.statement(f"{old} = {{0}}", value)]


def _swap(g, nesting):
    u = g.array()
    v = g.variable(lambda v: np.shape(v) == u.shape and v.dtype == u.dtype)
    if u == v:
        raise Rejected
    return [g.statement(f"{u}, {v} = {v}, {u}")]


def _accumulate(g, nesting):
    name = g.among([name for name in g.values if name[0] == "s"])
    if name.startswith("si"):
        step = g.pick("1", *(counter for counter, _ in g.counters))
        mixed = f"{name} = ({name} * 31 + {x.integer(g, 2)}) % 1009"
        return [g.statement(g.pick(f"{name} += {step}", mixed))]
    value = x.converted(g, x.strong(g, (), 1), float)
    forms = f"{name} += {{0}}", f"{name} = 0.5 * {name} - {{0}}", f"{name} = {name} + float({{0}})"
    return [g.statement(g.among(forms), value)]


def _jump(g, nesting):
    if not g.counters:
        raise Rejected
    return [Node("if {0}:", (x.condition(g, (), 1),), (Node(g.pick("break", "continue")),))]


def _block(g, nesting, counter=None):
    """Statements whose new variables are not used after them."""
    outer, block = set(g.values), []
    if counter:
        g.values[counter[0]] = counter[1] // 2
        g.counters.append(counter)
    try:
        for _ in range(g.pick(0, 0, 1, 2)):
            block += g.attempt(_NESTED, nesting - 1)
        block += g.attempt(_NESTED | {_define: 0}, nesting - 1)
    finally:
        g.values = {name: value for name, value in g.values.items() if name in outer}
        if counter:
            g.counters.pop()
    return tuple(block)


def _carried(g, nesting):
    """The scalars that a loop or a branch may update."""
    if nesting <= 0:
        raise Rejected
    starts = [(stem, start) for stem, start in (("sf", 0.0), ("si", 0)) if g.chance(0.3)]
    return [g.statement(f"{g.new_name(stem)} = {start}") for stem, start in starts]


def _loop(g, nesting):
    before, name = _carried(g, nesting), g.new_name("i")
    room = _MOST_TURNS / math.prod(max(turns, 1) for _, turns in g.counters)
    turns = g.among([n for n in (*g.array().shape * 2, 2, 3, 5) if n <= room])
    stop, operands = g.extent(turns), ()
    bounds = g.pick(stop, stop, stop, f"1, {stop}", f"{stop} - 1, -1, -1", f"0, {stop}, 2")
    heading = f"for {name} in range({bounds}):"
    if g.chance(0.2):
        heading = f"{name} = -1\nwhile {name} < {stop} - 1 and {{0}}:\n    {name} += 1"
        operands = (x.condition(g, (), 1),)
    return [*before, Node(heading, operands, _block(g, nesting, (name, turns)))]


def _time_steps(g, nesting):
    name, turns = g.new_name("i"), g.pick(2, 3, 5)
    return [Node(f"for {name} in range({turns}):", (), _block(g, 1, (name, turns)))]


def _sweep(g, nesting):
    """A nest of loops over the elements of an array."""
    before, target = _carried(g, nesting), g.array(writeable=True)
    if g.counters or math.prod(target.shape) > 2 * _MOST_TURNS:
        raise Rejected
    counters = [(g.new_name("i"), n) for n in target.shape]
    g.values |= {name: n // 2 for name, n in counters}
    g.counters += counters
    try:
        block = tuple(_store(g, target, ", ".join(name for name, _ in counters), ()))
        block += _block(g, 1) if g.chance(0.3) else ()
    finally:
        g.counters.clear()
        for name, _ in counters:
            del g.values[name]
    for name, n in g.random.sample(counters, len(counters)):
        block = (Node(f"for {name} in range({g.pick('', '1, ')}{g.extent(n)}):", (), block),)
    return [*before, *block]


def _branch(g, nesting):
    before, test = _carried(g, nesting), x.condition(g, (), 2)
    node = Node("if {0}:", (test,), _block(g, nesting))
    return [*before, replace(node, otherwise=_block(g, nesting)) if g.chance(0.5) else node]


_WRITES = {_write_slice: 4, _write_element: 0.7, _write_out: 0.5, _write_masked: 1, _scatter: 1}
_STRAIGHT = {_define: 14, **_WRITES}
_ALL = {_define: 6, **_WRITES, _loop: 6, _sweep: 2, _branch: 2}
_NESTED = _ALL | {_define: 3, _loop: 1.5, _write_element: 2, _rebind: 3, _swap: 1}
_NESTED |= {_accumulate: 4, _jump: 1}
