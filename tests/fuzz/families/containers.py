"""Dicts, sets, heaps, deques and lists of records, filled and emptied by the data."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_COMMON = {
    "whole": ["c[i] % 7", "int(c[i]) % 5", "i % 19", "int(c[i - 1]) % 3 - 1"],
    "label": ["('up' if c[i] % 2 else 'down')"],
    "number": ["i", "a[i]", "float(a[i])", "$whole", "0", "0.5"],
    "key": ["$whole", "$whole", "($whole, $whole)", "$label", "$whole / 2", "($label, i % 3)"],
    "item": ["$number", "$number", "($number, $whole)", "($whole, $label, $number)"],
    "test": ["c[i] % 3 == 0", "a[i] > 0", "i % 2"],
    "turn": ["$change", "$change\n$change", "$change\nif $test:\n    $change"],
    "statement": ["for i in range(n):\n    $turn"] * 2 + ["r = $read"],
}
_MAPPING_READS = ["len(x)", "list(x)", "[*x.items()]", "x.get(1)", "x.copy()", "2 in x"]
_KINDS = [
    {
        "start": ["{}", "{0: 1}", "collections.defaultdict(int)", "collections.Counter()"],
        "change": [
            *("x[@key] = $number", "x[@key] = x.get(@key, 0) + $number", "x.pop(@key, None)"),
            *("s += x.setdefault(@key, $number)", "if @key in x:\n    del x[@key]"),
            *("if len(x) > 4:\n    s += x.popitem()[1]", "if len(x) > 11:\n    x.clear()"),
            "try:\n    x[@key] += 1\nexcept KeyError:\n    s += 1",
            "for k in x:\n    x[k] += 1",
            "x = {k: v for k, v in x.items() if v > 0}",
        ],
        "read": [*_MAPPING_READS, "sum(x.values())", "max(x, key=x.get, default=0)"],
    },
    {
        "start": ["collections.defaultdict(list)"],
        "change": [
            *("x[@key].append(@item)", "x[@key] += [@item]", "x[@key] = [@item]", "x[9] = x[@key]"),
            *("s += len(x.pop(@key, []))", "if x[@key]:\n    x[@key].pop(0)", "x[@key].reverse()"),
            "heapq.heappush(x[@key], @item)",
        ],
        "read": [*_MAPPING_READS, "[v for row in x.values() for v in row]", "x[1]"],
    },
    {
        "start": ["set()", "{3}", "set(c % 4)"],
        "change": [
            *["x.add(@key)"] * 3,
            *("x.update([@key])", "s += @key in x", "x.discard(@key)"),
            "for k in x:\n    s = (s * 3 + (k == @key)) % 1000",
        ],
        "read": ["len(x)", "list(x)", "sorted(x)", "len(x & {1, 2})", "x <= set(c % 7)"],
    },
    {
        "start": ["[]"],
        "change": [
            *["heapq.heappush(x, @item)"] * 2,
            *("if x:\n    r = heapq.heappop(x)", "r = heapq.heappushpop(x, @item)"),
            *("bisect.insort(x, @item)", "x.append(@item)", "x.insert($whole, @item)"),
            *("if len(x) > 6:\n    del x[$whole]", "if @item in x:\n    x.remove(@item)"),
            *("heapq.heapify(x)", "x = x[-5:]"),
        ],
        "read": ["len(x)", "x[::2]", "sorted(x)", "heapq.nsmallest(2, x)", "max(x, default=0)"],
    },
    {
        "start": ["collections.deque()", "collections.deque(maxlen=n // 4)"],
        "change": [
            *("x.append(@item)", "x.appendleft(@item)", "x.extend([@item, @item])"),
            *("if x:\n    r = x.pop()", "if x:\n    r = x.popleft()", "x.rotate($whole)"),
            "if len(x) > 2:\n    x[1] = x[-1]",
        ],
        "read": ["len(x)", "list(x)", "x.copy()", "[*reversed(x)]", "x.count(1)"],
    },
]


def make(g):
    rules = _COMMON | g.among(_KINDS)
    inputs = Input("a", g.pick("float64", "float32", "int64"), ("n",)), Input("c", "int64", ("n",))
    sizes = {"n": g.pick(40, 70)}, {"n": g.pick(2, 5, 300)}
    case = Case(grammar.statements(g, rules, "r = s = 0\nx = $start"), (), inputs, sizes)
    case = grammar.grown(g, case, rules | {"statement": rules["statement"][:1]}, 1)
    case = grammar.grown(g, case, rules, g.pick(0, 1, 2)).returning("r", "s")
    return case.returning("x") if g.chance(0.7) else case
