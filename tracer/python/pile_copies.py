"""A Pile holds copies of its arrays. This checks a finished program for ways that could show."""

from __future__ import annotations

from tracer.builder import Reserved
from tracer.ir.expr import Func
from tracer.ir.program import Allocate, Block, Exit, Extern, For, Hold, Realize, Slot, Take, While
from tracer.ir.walk import blocks_of, operands_of, statements_in
from tracer.python.walker import Unroll, Walker
from tracer.trace import Unsupported


def check_copies_are_faithful(w: Walker, body: Block) -> None:
    """A list refers to its arrays, so a copy will not do for one that is written afterwards."""
    family: dict[Func | Slot, Func | Slot] = {}

    def head(member: Func | Slot) -> Func | Slot:
        while member in family:
            member = family[member]
        return member

    inputs = list(w.builder.effects.inputs)
    links: list[tuple[Func | Slot, Func | Slot]] = [
        (a, b) for a in inputs for b in inputs if w.builder.effects.may_alias(a, b)
    ]
    links += [(s.func, s.slot) for s in statements_in(body) if isinstance(s, Hold | Take)]
    for a, b in links:
        if head(a) is not head(b):
            family[head(a)] = head(b)
    collected: set[Func | Slot] = set()
    fresh: set[Func] = set()  # allocated since anything of their family was collected

    def scan(block: Block, repeat: bool) -> None:
        for statement in block:
            if isinstance(statement, Allocate):
                fresh.add(statement.func)
            elif isinstance(statement, Reserved) and statement in w.collected:
                collected.add(root := head(w.collected[statement]))
                fresh.difference_update([f for f in fresh if head(f) is root])
            elif any(head(f) in collected and f not in fresh for f in _written_by(statement)):
                raise Unsupported("an array is changed after it was put in a list")
            for inner in blocks_of(statement):
                if repeat and isinstance(statement, For | While):
                    scan(inner, False)
                scan(inner, repeat)

    scan(body, True)
    forms = w.returned_piles
    if forms and (any(form.is_shared for form in forms) or not _are_private(w, body)):
        raise Unroll("returning a list of arrays that have other names too", forms[0].loop)


def _are_private(w: Walker, body: Block) -> bool:
    """Whether each array in a list was made for that one place, so that a copy can replace it."""
    shared: set[Func] = set()
    for s in statements_in(body):
        if isinstance(s, Hold | Exit):
            shared.update(x for x in operands_of(s) if isinstance(x, Func))

    def scan(block: Block, unclaimed: set[Func]) -> bool:
        for s in block:
            if isinstance(s, Allocate) and s.func not in shared:
                unclaimed.add(s.func)
            elif isinstance(s, Reserved) and s in w.collected:
                if w.collected[s] not in unclaimed:
                    return False
                unclaimed.remove(w.collected[s])
            visible = set() if isinstance(s, For | While) else unclaimed
            if not all(scan(inner, visible) for inner in blocks_of(s)):
                return False
        return True

    return scan(body, set())


def _written_by(statement: object) -> list[Func]:
    if isinstance(statement, Realize):
        return [definition.func for definition in statement.definitions]
    return [out.func for out in statement.outputs] if isinstance(statement, Extern) else []
