"""Python ints near 2**53, 2**63 and 2**64, from masks, tables and arrays, in loops and lists."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_RULES = {
    "small": ["3", "1", "2", "8", "31", "(-7)", "i", "(i + 1)"],
    "large": [
        *("(2**53 - 1)", "(2**53 + 1)", "(2**63 - 1)", "2**63", "(-(2**63))", "(2**64 - 1)"),
        *("2**64", "2**62", "6364136223846793005", "0x9E3779B97F4A7C15", "1_000_000_007"),
    ],
    "shift": ["1", "7", "11", "32", "33", "60", "63"],
    "mask": ["& (2**64 - 1)"] * 3 + ["% 2**64", "& (2**63 - 1)", "& 0xFFFFFFFF", "& 0xFFFF"],
    "modulus": ["(2**61 - 1)", "1_000_000_007", "(2**63 - 25)", "(2**64 - 59)", "(-(2**61))", "q"],
    "name": ["h", "h", "s"],
    "atom": [
        *("h", "h", "h", "s", "p", "q", "int(a[i])", "int(b[i])", "a[i].item()", "$small"),
        *("KEYS[i % 8]", "SIGNED[i % 6]", "table[i % 3]", "(h >> 60)", "(int(a[i]) >> $shift)"),
    ],
    "bounded": [
        "(($atom * $large + $atom) $mask)",
        "(($atom * $atom + $small) % $modulus)",
        "(($atom * $large + $atom) % $modulus)",
        "(($atom ^ ($atom << $shift)) $mask)",
        "(($atom - $atom) $mask)",
        "(~$atom $mask)",
        "($atom ^ $atom)",
        "pow($atom, 3, $modulus)",
    ],
    "int": [
        *("$atom", "$atom", "$atom", "$bounded", "($bounded >> $shift)", "($atom $mask)"),
        *("($int $operator $small)", "($atom $operator $atom)", "($atom $operator $large)"),
        *("(-$atom)", "abs($atom)", "min($atom, $atom)", "max($atom, $large)", "int(float($atom))"),
        *("($atom if $test else $atom)", "divmod($atom, $large)[$bit]", "($atom).bit_length()"),
    ],
    "bit": ["0", "1"],
    "operator": ["+", "-", "-", "*", "//", "%", "&", "|", "^"],
    "float": [
        *("float($atom)", "$int / $large", "$atom / $atom", "1 / 2**(i * 7)", "$int * 0.5"),
        *("$int / $small", "$int - 0.0", "$int"),
    ],
    "rounded": ["2.0**53", "2.0**63", "2.0**64", "float($atom)", "float(@name)", "c[i]", "0.5"],
    "compare": ["<", "<=", "==", "!=", ">"],
    "test": [
        *("$atom $compare $atom", "@name $compare $rounded", "$int $compare $large"),
        *("$atom $compare $rounded", "$int < 0", "$atom $compare a[i]"),
    ],
    "step": [
        *["$name = $bounded"] * 3,
        "@name = @name * $small + $small",
        "if $test:\n    $name = $atom",
        "if $test:\n    c[i] = i",
        *["c[i] = $float"] * 2,
        *["seen.append($int)"] * 3,
        "b[i] = $int",
        "a[i] = $int",
        "c[i] = b[i] + $atom",
    ],
    "steps": ["$step", "$step\n$step", "$name = $bounded\n$step", "$name = $bounded\n$step\n$step"],
    "loop": ["for i in range(n):\n    $steps"],
    "summary": [
        *("np.array(seen)", "np.diff(seen)", "sum(seen)", "max(seen)", "seen[-1] - seen[0]"),
        *("np.array([$int, $int])", "np.full(2, $atom)", "b + $atom", "c * $atom", "a < $atom"),
        *("$int", "$int", "$float", "$test", "$atom in seen", "np.array(seen, float)"),
    ],
    "statement": ["r = $summary", "t = $summary", "r = $summary", "$loop"],
}
_START = "h, s = p, 1\nseen = []\ni = r = t = 0"


def make(g):
    inputs = (
        Input("a", "uint64", ("n",), values=g.pick("small", "wide", "edges")),
        Input("b", "int64", ("n",), values=g.pick("small", "wide", "edges")),
        Input("c", "float64", ("n",), values=g.pick("small", "edges")),
        *(Input(name, "int", None, values=g.pick("small", "wide", "edges")) for name in "pq"),
        Input("table", alias=g.pick("[p, 5, q]", "[2**63 + 1, 7, 2**53 + 1]", "(-1, 2**63, q)")),
    )
    sizes = {"n": g.pick(3, 4, 9)}, {"n": g.pick(5, 17, 70)}
    case = Case(grammar.parse(_START), grammar.some(g, "h", "s", "seen"), inputs, sizes)
    case = grammar.grown(g, case, _RULES | {"statement": ["$loop"]}, 1)
    case = grammar.grown(g, case, _RULES, g.pick(0, 1, 1, 2))
    return case.returning("r", "t")
