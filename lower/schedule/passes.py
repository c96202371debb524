"""Making a pass from what it does to one statement, or to one block.

A pass says which statements it is about. A program with none costs it no analysis.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from lower.analysis.traversal import Place, inside_out, map_statements, outside_in
from lower.context import Context, Pass
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.program import Block, Program, Statement
from tracer.ir.walk import Kinds, find_all

_S = TypeVar("_S", bound=Statement)
_OnStatement: TypeAlias = Callable[[_S, Facts, Aliases, Context], Block | None]
_OnBlock: TypeAlias = Callable[[Block, Place, Aliases, Context], Block]


def on_statements(
    kind: type[_S], test: Callable[[_S], object] = bool, *, serial: bool = False
) -> Callable[[_OnStatement[_S]], Pass]:
    """The function gives what replaces such a statement, or None to keep it.

    It sees the innermost first. With `serial`, the outermost first, and none that is in a Parallel.
    """

    def decorate(change: _OnStatement[_S]) -> Pass:
        @wraps(change)
        def on_block(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
            def replaced(s: _S, facts: Facts) -> Block | None:
                return change(s, facts, aliases, context) if test(s) else None

            is_skipped = serial and place.in_parallel
            return block if is_skipped else map_statements(block, place.facts, replaced, kind)

        return on_blocks(test, outside_in if serial else inside_out, kind)(on_block)

    return decorate


def on_blocks(
    test: Callable[[Any], object] = bool,
    walk: Callable[..., Program] = outside_in,
    about: Kinds = Statement,
) -> Callable[[_OnBlock], Pass]:
    """The function gives what replaces each block, if the program has such a statement anywhere.

    Only statements of the kinds that it is `about` are tested, and only blocks with one are seen.
    """

    def decorate(change: _OnBlock) -> Pass:
        @wraps(change)
        def run(program: Program, context: Context) -> Program:
            if not any(map(test, find_all(about, program.body))):
                return program
            aliases = find_aliases(program)
            return walk(program, lambda block, place: change(block, place, aliases, context), about)

        return run

    return decorate
