"""Objects that refer to each other, in containers that loops fill and empty."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_NEW = "__import__('types').SimpleNamespace"
_RULES = {
    "node": ["p", "p", "q", "nodes[i % len(nodes)]", "nodes[-1]", "(p.link or q)"],
    "value": ["a[i]", "$node.x", "$node.x * 0.5 + a[i]", "$node.u[0]", "len($node.log)"],
    "new": [
        "Node(x=$value, link=None, u=b * a[i], log=[])",
        "Node(x=a[i], link=$node, u=b, log=[1])",
    ],
    "test": ["a[i] > 0", "i % 3 == 1", "$node.x > 0", "$node is $node", "$node.link is None"],
    "step": [
        "nodes.append($new)",
        "nodes.append($node)",
        "nodes[i % len(nodes)] = $node",
        "if len(nodes) > 2:\n    q = nodes.pop()",
        "if len(nodes) > 2:\n    p = nodes.pop(0)",
        "p = $node",
        "q = $new",
        "$node.x = $value",
        "$node.x += $value",
        "$node.link = $node",
        "$node.link = None",
        "$node.u = $node.u + 1",
        "$node.u += a[i]",
        "$node.log.append(a[i])",
        "$node.extra = i",
        "r += getattr($node, 'extra', 0)",
        "table[i % 4] = $node",
        "p = table.get(i % 5, p)",
        "for each in nodes:\n    each.x += 1",
        "b[i] = $value",
    ],
    "turn": [
        "$step",
        "$step\n$turn",
        "if $test:\n    $turn",
        "if $test:\n    $step\nelse:\n    $step",
        "if $test:\n    $leave\n$step",
    ],
    "leave": ["break", "continue", "return r, p", "raise ValueError"],
    "statement": ["for i in range(n):\n    nodes.append($new)\n    $turn\n    $turn"],
}
_START = (
    "from types import SimpleNamespace as Node\ni = r = 0\np, q, table = nodes[0], nodes[-1], {}"
)


def make(g):
    leaf = f"{_NEW}(x=0.5, link=None, u=b * 2, log=[])"
    nodes = (
        f"[{_NEW}(x=x, link={leaf}, u=b + x, log=[x]) for x, b in zip(a, [b] * {g.pick(1, 3, 6)})]"
    )
    inputs = (
        Input("a", "float64", ("n",)),
        Input("b", "float64", ("m",)),
        Input("nodes", alias=g.pick(nodes, f"{nodes} * 2")),
    )
    sizes = ({"n": g.pick(7, 40), "m": 9}, {"n": g.pick(6, 12), "m": 11})
    case = Case(grammar.parse(_START), grammar.some(g, "r", "p", "q.u", "table"), inputs, sizes)
    return grammar.grown(g, case, _RULES, g.pick(1, 1, 2))
