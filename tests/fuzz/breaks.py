"""Puts what cannot be compiled at random places in a program, which splits it into regions."""

from dataclasses import replace

from tests.fuzz.case import Node
from tests.fuzz.inputs import Input

_BREAKS = (
    "print(end='')",
    "print(len(log), n)",
    "log.append(a.flat[:6])",  # a copy, which shows whether the writes so far have been done
    "a = opaque(a)",
    "if len(log) % 2 == 0: log.append(n)",
    "if n % 3 == 0: print(n)",
)
_CLAUSES = ("except", "finally:", "else:", "elif ", "case ")  # nothing may stand before one


def with_breaks(g, case):
    body = case.body
    for _ in range(g.pick(1, 1, 2, 3)):
        body = _in_block(g, body)
    return replace(case, body=body, inputs=(*case.inputs, Input("log", alias="[]")))


def _in_block(g, block):
    at = g.random.randint(0, len(block))
    is_clause = at < len(block) and block[at].template.startswith(_CLAUSES)
    if not is_clause and (at == len(block) or g.chance(0.2 if block[at].body else 0.5)):
        return (*block[:at], Node(g.among(_BREAKS)), *block[at:])
    return (*block[:at], _in_statement(g, block[at]), *block[at + 1 :])


def _in_statement(g, statement):
    if blocks := [name for name in ("body", "otherwise") if getattr(statement, name)]:
        name = g.among(blocks)
        return replace(statement, **{name: _in_block(g, getattr(statement, name))})
    if statement.children and g.chance(0.7):
        return _in_operand(g, statement)
    heading = g.pick("with contextlib.nullcontext():", "for _ in opaque([0]):")
    is_jump = statement.template.endswith(("break", "continue"))
    return statement if is_jump else Node(heading, body=(statement,))


def _in_operand(g, node):
    at = g.random.randrange(len(node.children))
    child = node.children[at]
    if child.children and g.chance(0.6):
        child = _in_operand(g, child)
    else:
        child = replace(child, template="opaque({0})", children=(child,))
    return replace(node, children=(*node.children[:at], child, *node.children[at + 1 :]))
