"""Lists of arrays and views that grow in loops, are written through, and escape."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import LAYOUTS, Input

_RULES = {
    "list": ["rows", "rows", "rows", "kept"],
    "name": ["u", "v"],
    "at": ["0", "0", "-1", "-1", "1", "-2", "n % 2"],
    "listed": ["$list[$at]"],
    "row": ["b", "u", "v", "a[$at]", "$listed", "$listed", "$listed"],
    "number": ["1", "2", "7", "b[0]", "a[-1, -1]"],
    "test": ["a[i, 0] > 0", "a[i, -1] < 3", "i % 2 == 0", "a[i].max() > 2", "a[i, 0] > 5"],
    "item": [
        *("a[i]", "a[i]", "a[i]", "a[i, ::-1]", "a[i - 1]", "a[i, 1:]", "a[:, i % m]", "b[i:]"),
        *("b", "u", "v", "b[i % m : i % m + 2]", "a[i] * 2", "a[i] + b", "a[i].copy()"),
        *("@list[-1] + b", "@list[-1]", "@list[0][::-1]", "(a[i] if $test else b)", "a[i][b > 0]"),
    ],
    "append": [
        *["@list.append($item)"] * 3,
        *["if $test:\n    @list.append($item)"] * 2,
        "@list += [$item, $item]",
        "@list.insert(0, $item)",
        "@name = $item\n@list.append(@name)",
        "@name = $item\nrows.append(@name)\nkept.append(@name)",
        "@name = @name + a[i]\n@list.append(@name)",
        "@name += a[i]\n@list.append(@name)",
    ],
    "turn": [
        *["$append"] * 4,
        "$append\n$write",
        "$append\na[i] $update $number",
        "$append\nif len(@list) > 3:\n    @name = @list.pop($end)",
        "$append\nif $test:\n    break",
        "$append\nu, v = v, u",
    ],
    "end": ["", "0"],
    "grow": [
        *["for i in range(n):\n    $turn"] * 4,
        "@list = [$row]\nfor i in range(n):\n    $turn",
        "i = -1\nwhile i < n - 1 and len(@list) < 7:\n    i += 1  # needed\n    $turn",
        "@list = [$item for i in range(n)]",
        "@list = [$item for i in range(n) if $test]",
        "@list = [row for row in a if row[0] > 0]",
        "@list = [$row] * n",
        "@list = list(a)",
    ],
    "update": ["=", "+=", "-=", "*="],
    "write": [
        "$row[$at] $update $number",
        "$row[:] $update $number",
        "$listed[...] $update $row",
        "$listed += $number",
        "$name += $number",
        "a[:, 0] $update $number",
        "$listed = $row",
        "np.negative($row, out=$row)",
        "$row.fill(3)",
    ],
    "same": [
        *("$listed", "$listed", "$listed", "$row[::-1]", "$row[...]", "$row.reshape(-1)", "+$row"),
        *("np.asarray($row)", "np.array($row)", "np.ascontiguousarray($row)", "$list.pop($end)"),
        *("$row.astype(b.dtype, copy=False)", "($row if b[0] > 0 else $row)", "sum($list, $row)"),
    ],
    "read": [
        *("np.array($list)", "np.stack($list)", "np.concatenate($list)", "sum($list)", "$row * 2"),
        *("len($list)", "np.array([row[0] for row in $list])", "$listed[$at]", "$list[1:]"),
        *("$row is $row", "$listed is $row", "np.shares_memory($row, $row)", "rows is kept"),
        "any(row is $row for row in $list)",
    ],
    "statement": [
        *["$write", "$write", "$name = $same", "$name = $same", "r = $read", "s = $read", "$grow"],
        "for row in $list:\n    row $update $number",
        "for row in $list:\n    row[0] $update $number",
        "for j in range(1, len(@list)):\n    @list[j] += @list[j - 1]",
        "for j in range(len(@list)):\n    @list[j] = @list[j][::-1]",
        "kept = rows$part",
        "$list.reverse()",
        "$row.sort(kind='stable')",
    ],
    "part": ["", "[:]", "[::-1]", "[-2:]", " + kept"],
}
# Half of the programs are this plain, since one oddity can leave a whole loop to Python.
_PLAIN = _RULES | {
    "list": ["rows"],
    "item": ["a[i]", "a[i]", "a[i, ::-1]", "a[i] * 2", "b", "rows[-1] + b", "b[i % 2 :][:3]"],
    "turn": ["rows.append($item)", "if $test:\n    rows.append($item)"],
    "row": ["b", "u", "u", "a[$at]"],
    "grow": [f"{loop}\nu = $listed" for loop in _RULES["grow"]],
    "statement": ["$write", "v = $same", "r = $read", "u.sort(kind='stable')"],
}
_START = "rows, kept = [], []\nu = b\nv = b.copy()\nr = s = 0"


def make(g):
    dtype = g.pick("float64", "float64", "float32", "int64")
    inputs = (
        Input("a", dtype, ("n", "m"), g.pick("C", "C", g.among(LAYOUTS[:-1]))),
        Input("b", dtype, ("m",), alias=g.pick(*[None] * 9, "a[0]")),
    )
    sizes = {"n": g.pick(3, 5, 9), "m": g.pick(4, 6, 17)}, {"n": g.pick(1, 7, 12, 40), "m": 11}
    rules, most = g.pick((_PLAIN, 1), (_RULES, 4))
    results = grammar.some(g, "u", "v", *g.pick((), ("rows", "kept")))
    case = Case(grammar.parse(_START), results, inputs, sizes, g.pick(None, "low", "high"))
    case = grammar.grown(g, case, rules | {"statement": ["$grow"]}, 1)
    return grammar.grown(g, case, rules, g.random.randint(0, most)).returning("r", "s")
