"""Programs from a table of rules.

In a rule, `$name` stands for any of that rule's alternatives, and `@name` for one that stays the
same throughout a statement of the function's body. The first alternative ends a recursion.
A line that ends in `# needed` stays with its loop's heading, or a reduced loop might never end.
"""

import contextlib
import io
import re
import textwrap
import warnings
from dataclasses import replace

from tests.fuzz.case import Node, load
from tests.fuzz.inputs import make_arguments

_DEEPEST = 6


def grown(g, case, rules, count):
    """The case with more statements. Few of them raise in the first call; any may in later ones."""
    wanted = len(case.body) + count
    for _ in range(6 * count):
        if len(case.body) >= wanted:
            break
        longer = replace(case, body=case.body + statements(g, rules, "$statement"))
        if _runs(longer):
            case = longer
        elif g.chance(0.02):
            return longer
    return case


def statements(g, rules, text):
    return parse(_expanded(g, rules, text, {}, 0))


def some(g, *names):
    """One or more of the variables, as results."""
    chosen = [name for name in names if g.chance(0.6)] or [g.among(names)]
    return tuple(map(Node, chosen))


def _expanded(g, rules, text, bound, depth):
    def choice(name):
        alternative = g.among(rules[name]) if depth < _DEEPEST else rules[name][0]
        return _expanded(g, rules, textwrap.dedent(alternative).strip(), bound, depth + 1)

    def substitute(match):
        sign, name = match.groups()
        if sign == "@" and name not in bound:
            bound[name] = choice(name)
        indent = re.match(" *", text[text.rfind("\n", 0, match.start()) + 1 :])[0]
        return (bound[name] if sign == "@" else choice(name)).replace("\n", "\n" + indent)

    return re.sub(r"([$@])(\w+)", substitute, text)


def parse(text):
    """Source as a tree of statements, which the reducer can prune."""
    nodes = []
    for heading, indented in re.findall(r"^(\S.*(?:\n .*# needed)*)((?:\n .*)*)", text, re.M):
        body = parse(textwrap.dedent(indented))
        if heading == "else:":
            nodes[-1] = replace(nodes[-1], otherwise=body)
        else:
            nodes.append(Node(heading.replace("{", "{{").replace("}", "}}"), body=body))
    return tuple(nodes)


def _runs(case):
    function = load(case.source)["f"]
    arguments = make_arguments(case.inputs, case.sizes[0], 0)
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            function(*arguments.values())
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
            return False
    return True
