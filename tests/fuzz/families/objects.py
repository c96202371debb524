"""State in objects from outside, which may be one object, and small objects made in loops."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_RULES = {
    "owner": ["s", "s", "t"],
    "number": ["$owner.x", "$owner.x", "$owner.inner.x", "d['x']", "table[0]"],
    "array": ["$owner.u", "$owner.u", "$owner.v", "d['u']"],
    "value": ["a[i]", "$number", "$number * 0.5 + a[i]", "$array[0]", "1", "p.x", "len($log)"],
    "new": ["b * a[i]", "$array * 0.5 + b", "$array", "b", "$array[::-1]"],
    "log": ["$owner.log"],
    "pair": ["p", "q", "$owner.pair"],
    "test": ["a[i] > 0", "a[i] > 2", "i % 3 == 1", "$number > 0", "$pair.x < a[i]", "p is q"],
    "step": [
        "$owner.count += 1",
        "$number = $value",
        "$number += $value",
        "$array = $new",
        "$array += $new",
        "$array[i % m] = $value",
        "$array[$owner.count] = 1",
        "@owner.u, @owner.v = @owner.v, @owner.u",
        "$owner.extra = $value",
        "$owner.later = $new",
        "@owner.lazy = b * 1 if @owner.lazy is None else @owner.lazy + b",
        "r = getattr($owner, 'extra', 0)",
        "$log.append(a[i])",
        "r = $log[-1]",
        "$owner.rows.append($new)",
        "d['new'] = $value",
        "$pair = $pair + Pair(a[i], 1.0)",
        "$pair = $pair",
        "$pair.x += 1",
    ],
    "turn": [
        "$step",
        "$step",
        "$step\n$turn",
        "if $test:\n    $turn",
        "if $test:\n    $step\nelse:\n    $step",
        "if $test:\n    $leave\n$step",
        "for j in range(k):\n    $step",
    ],
    "leave": ["break", "continue", "continue", "return r, p", "raise ValueError"],
    "statement": ["$step", *["for i in range(n):\n    $turn\n    $turn"] * 3],
}
_START = "i = r = 0\np = q = Pair(a[0], 2.0)\ns.pair = t.pair = Pair(a[1], 1.0)"
_NEW = "__import__('types').SimpleNamespace"


def _state(first, second):
    arrays = f"u={first}, v={second}, lazy=None, rows=[]"
    return f"{_NEW}(x=a[0], count=0, inner={_NEW}(x=0.0), log=[a[1]], {arrays})"


def make(g):
    sharing = f"{_NEW}(**vars(s))"
    inputs = (
        Input("a", "float64", ("n",)),
        Input("b", "float64", ("m",)),
        Input("s", alias=_state(g.pick("b", "b * 2"), "b + 1")),
        Input("t", alias=g.pick("s", sharing, *[_state("-b", "b - 1")] * 2)),
        Input("d", alias="{'x': 1.5, 'u': b * 3}"),
        Input("table", alias="[a[0], 2]"),
    )
    sizes = (
        {"n": g.pick(7, 40), "m": 9, "k": g.pick(1, 5)},
        {"n": g.pick(2, 12, 50), "m": 11, "k": 0},
    )
    case = Case(grammar.parse(_START), grammar.some(g, "r", "p", "q", "s.u"), inputs, sizes)
    return grammar.grown(g, case, _RULES, g.pick(1, 2, 3))
