"""What a function does with its names, and which may still be read at each join and loop."""

from __future__ import annotations

import ast
import weakref
from dataclasses import field

from tracer.ir.records import record
from tracer.syntax.flow import NO_NAMES, Context, Flow, Names, Way, start_of_turn
from tracer.syntax.names import mentions
from tracer.syntax.surgery import LOOPS, Block, blocks_of, parameters_of, statements_in
from tracer.syntax.trees import Tree

_ITERATE = ("enumerate", "list", "max", "min", "sorted", "sum", "tuple", "zip")


@record(eq=False, repr=False)
class Usage:
    local: Names
    declared_global: Names
    suspends: bool  # it is a generator
    captured: Names  # inner functions may read these at any time
    after: dict[ast.AST, Names] = field(default_factory=dict)  # live after an `if` or a loop
    in_turn: dict[ast.AST, Names] = field(default_factory=dict)  # live as a loop's turn begins
    at_end: dict[ast.AST, Names] = field(default_factory=dict)  # live when a loop runs out
    on_leaving: dict[ast.AST, Names] = field(default_factory=dict)  # a `try`'s body in any way
    iterated: Names | None = None

    def is_live(self, name: str, among: Names) -> bool:
        return name in among or name in self.captured


@record(eq=False, repr=False)
class LoopBody:
    bound: Names
    rebound: Names  # other than by `x += ...`, which leaves an array the same object
    size: int  # in nodes
    has_loop: bool
    may_leave: bool
    rising: Names  # those that it only adds constants to


_usages: weakref.WeakKeyDictionary[Tree, Usage] = weakref.WeakKeyDictionary()
_bodies: weakref.WeakKeyDictionary[ast.AST, LoopBody] = weakref.WeakKeyDictionary()


def usage_of(tree: Tree) -> Usage:
    if tree not in _usages:
        found = mentions(tree.body if isinstance(tree.body, list) else [tree.body])
        local = frozenset((*found.locals, *parameters_of(tree.args)))
        declared = frozenset(found.declared_global)
        _usages[tree] = Usage(local, declared, found.suspends, frozenset(found.captured))
    return _usages[tree]


def liveness_of(tree: Tree) -> Usage:
    """The Usage with its live names filled in, which straight-line code never needs."""
    usage, flow = usage_of(tree), Flow()

    def visit(block: Block, outer: Context) -> None:
        for s, context in flow.contexts(block, outer):
            if not blocks_of(s):
                continue
            inside = flow.inside(s, context)
            usage.after[s] = context.live[Way.ON] | context.exposed
            if isinstance(s, ast.Try):
                jumps = context.live.values() if s.finalbody else ()
                usage.on_leaving[s] = inside[s.body[0]].exposed.union(*jumps)
            if isinstance(s, LOOPS):
                usage.at_end[s] = context.live_before(flow.of_block(s.orelse))
                body = inside[s.body[0]].live_before(flow.of_block(s.body))
                if isinstance(s, ast.While):  # its test may end the loop
                    body |= usage.at_end[s]
                usage.in_turn[s] = context.going_on_to(body).live_before(start_of_turn(s))
            for inner in blocks_of(s):
                visit(inner, inside[inner[0]])

    if not usage.after and isinstance(tree, ast.FunctionDef):
        visit(tree.body, Context(dict.fromkeys(Way, NO_NAMES), NO_NAMES, NO_NAMES, NO_NAMES))
    return usage


def iterated_attributes(tree: Tree) -> Names:
    """The names of those that it loops over, or gives to a function that is likely to."""
    usage = usage_of(tree)
    if usage.iterated is None:
        found: list[ast.expr] = []
        for node in ast.walk(tree):
            match node:
                case ast.For(iter=source) | ast.comprehension(iter=source):
                    found.append(source)
                case ast.Call(ast.Attribute(ast.Name("np" | "numpy")), args):
                    found += args
                case ast.Call(ast.Name(name), args) if name in _ITERATE:
                    found += args
        usage.iterated = frozenset(x.attr for x in found if isinstance(x, ast.Attribute))
    return usage.iterated


def _name_that_may_fall(statement: ast.stmt) -> str | None:
    match statement:
        case ast.AugAssign(_, ast.Add(), ast.Constant(int())):
            return None
        case ast.AugAssign(ast.Name(name)):
            return name
    return None


def body_of(loop: ast.For | ast.While) -> LoopBody:
    if loop not in _bodies:
        found, statements = mentions(loop.body), list(statements_in(loop.body))
        _bodies[loop] = LoopBody(
            frozenset(found.bound),
            frozenset(found.rebound),
            found.size,
            any(isinstance(s, LOOPS) for s in statements),
            any(isinstance(s, ast.Break | ast.Return) for s in statements),
            frozenset(found.bound - found.rebound - {*map(_name_that_may_fall, statements)}),
        )
    return _bodies[loop]
