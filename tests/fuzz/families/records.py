"""Structured arrays, packed or aligned, with dates and durations among their fields."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_FIELDS = [
    *(("x", "f8"), ("k", "i4"), ("on", "?"), ("v", "f4", (2,)), ("b", "i1"), ("z", "c16")),
    *(("t", "M8[m]"), ("d", "m8[s]")),
]
_RULES = {
    "rows": ["rows", "rows", "rows[::-1]", "rows.copy()", "rows[c % n]", "own"],
    "number": ["'x'", "'k'", "'b'"],
    "column": [
        *("a", "c", "$rows[$number]", "$rows[$number]", "$rows['v'][:, 1]", "$rows['z'].real"),
        *("np.where($rows['on'], $column, 2)", "($column + $column) % 7", "$rows['v'].max(axis=1)"),
    ],
    "unit": ["'h'", "'D'", "'s'", "'W'", "'ms'"],
    "span": [
        *("$rows['d']", "($date - $date)", "($span * 3)", "($span // 2)", "abs($span)"),
        *("c.astype('m8[h]')", "($span + np.timedelta64(p, $unit))", "np.cumsum($span)"),
    ],
    "date": [
        *("$rows['t']", "($date + $span)", "$date.astype('M8[M]')", "np.maximum($date, $date)"),
        *("np.where(c > 0, $date, np.datetime64('NaT', 'D'))", "$date.astype('M8[W]')"),
    ],
    "one": ["rows[i]", "rows[i - 1]", "own[i]", "rows[c[i] % n]"],
    "step": [
        *("$one[$number] += 1", "$one['x'] = $one[$number] * 2", "$one['v'][i % 2] = $one['b']"),
        *("if $one['on']:\n    $step", "if $one['t'] > $one['t']:\n    $step", "rows[i] = $one"),
        *(
            "$one['t'] += $one['d']",
            "$one['v'] += 1",
            "best = $one",
            "best['k'] -= i",
            "own[i] = i",
        ),
    ],
    "value": [
        *("$column", "$rows", "$rows[$number]", "$rows['v']", "$span", "$date", "$date.max()"),
        *(
            "$date < $date",
            "$rows[$column > 0]",
            "np.diff($date)",
            "$span / np.timedelta64(1, $unit)",
        ),
    ],
    "statement": [
        *("r = $value", "s = $value", "$rows[$number] = $column", "$rows['x'] += $column"),
        *(
            "$rows['t'] = $date",
            "$rows['d'] -= $span",
            "$rows['on'] = $column > 0",
            "$rows[1:] = $rows[:-1]",
        ),
        *("$rows['z'].imag = $column", "$rows['k'][$column > 1] = p"),
        *["for i in range(n):\n    $step\n    $step"] * 3,
    ],
}


def make(g):
    fields = g.random.sample(_FIELDS, len(_FIELDS))
    dtype = f"np.dtype({fields}, align={g.chance(0.4)})"
    inputs = (
        Input("a", "float64", ("n",)),
        Input("c", "int64", ("n",)),
        Input("p", "int", None),
        Input("rows", alias=f"(c * 13).astype({dtype}){g.pick('', '', '[::-1]')}"),
    )
    sizes = {"n": g.pick(3, 4, 9)}, {"n": g.pick(17, 70)}
    start = grammar.parse("r = s = 0\nown, best = rows.copy(), rows[0]")
    return grammar.grown(g, Case(start, (), inputs, sizes), _RULES, g.pick(2, 3, 4)).returning(
        "r", "s", "best['k']", "own"
    )
