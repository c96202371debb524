"""Checks of a finished program for ways in which its lists could be told from Python's.

A packed list holds copies of its arrays. Where that could show, or would waste memory, the call is
traced again with references. Those keep a view's storage, but not the ndarray object itself.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NoReturn

from tracer.arrays import Array
from tracer.arrays.references import is_dense
from tracer.building.writes import targets_of
from tracer.ir import index
from tracer.ir.analysis.aliases import Holder, SlotGraph
from tracer.ir.expr import TRUE, Func, Sym
from tracer.ir.index import AXES
from tracer.ir.program import Allocate, Block, Check, Exit, For, Hold, Let, Take, While
from tracer.ir.walk import blocks_of, statements_in
from tracer.python.containers.array_lists import use_references
from tracer.python.state.objects import Collected, ItemType
from tracer.python.state.walker import Unroll, Walker
from tracer.traces.refusals import Unsupported

_TINY = 8  # elements: a copy of so few takes no more room than a reference
_SMALL = 64  # and of so few, no more time


def check_lists(w: Walker, body: Block) -> None:
    """Refuse what would be wrong. What would only be wasteful is noted for another trace."""
    survey = _Survey(w, body)
    _check_writes(w, survey, body)
    _check_escapes(w, survey)
    _check_strides(w, survey)
    _check_views_have_one_name(w, survey)
    for entry in survey.turn:
        form = entry.form
        if form and entry.is_copy and not entry.is_read and _is_wasteful(w, survey, entry, form):
            use_references(w, form.origin)


def _use_references(w: Walker, forms: Iterable[ItemType | None], reason: str) -> NoReturn:
    for form in filter(None, forms):
        use_references(w, form.origin)
    raise Unsupported(reason)


class _Survey:
    def __init__(self, w: Walker, body: Block) -> None:
        self.w = w
        self.statements = list(statements_in(body))
        self.entries = [w.collected[s] for s in self.statements if s in w.collected]
        ends = (s.failure if isinstance(s, Check) else s for s in self.statements)
        self.exits = [
            [value for value in end.values if isinstance(value, Holder)]
            for end in ends
            if isinstance(end, Exit)
        ]
        inputs, may_alias = w.builder.effects.inputs, w.builder.effects.may_alias
        self.graph = SlotGraph(body, [(a, b) for a in inputs for b in inputs if may_alias(a, b)])
        # For each entry in a loop: what is bound anew in each turn of the innermost one.
        self.turn: dict[Collected, set[Func | Sym]] = {}
        for loop in self.statements:
            if isinstance(loop, For | While):
                inside = list(statements_in(loop.body))
                bound: set[Func | Sym] = {loop.var} if isinstance(loop, For) else set()
                bound.update(s.func for s in inside if isinstance(s, Allocate | Take))
                bound.update(s.sym for s in inside if isinstance(s, Let))
                self.turn |= {w.collected[s]: bound for s in inside if s in w.collected}

    def packed(self, form: ItemType) -> list[Collected]:
        """What went into or came out of this list or a slice of it."""
        return [e for e in self.entries if e.is_copy and e.form and e.form.origin == form.origin]

    def is_new_each_turn(self, entry: Collected) -> bool:
        """Whether no earlier turn can have had this very ndarray object."""
        array = entry.array
        if entry not in self.turn:
            return True
        used = (e.free for e in (*array.extents, *array.coordinates))
        return not self.turn[entry].isdisjoint({array.func}.union(*used))


def _check_writes(w: Walker, survey: _Survey, body: Block) -> None:
    """A copy will not do for an array that is written afterwards, nor may one be written."""
    family = survey.graph.family
    copied: defaultdict[frozenset[Holder], set[ItemType | None]] = defaultdict(set)
    fresh: set[Func] = set()  # allocated since anything of their family was copied

    def scan(block: Block, repeat: bool) -> None:
        for statement in block:
            entry = w.collected.get(statement)
            if isinstance(statement, Allocate):
                fresh.add(statement.func)
            elif entry and entry.is_copy:
                copied[kin := family(entry.array.func)].add(entry.form)
                fresh.difference_update([f for f in fresh if f in kin])
            for func in targets_of(statement):
                if family(func) in copied and func not in fresh:
                    reason = "an array is changed after it was put in a list"
                    _use_references(w, copied[family(func)], reason)
            for inner in blocks_of(statement):
                if repeat and isinstance(statement, For | While):
                    scan(inner, False)
                scan(inner, repeat)

    scan(body, True)


def _check_escapes(w: Walker, survey: _Survey) -> None:
    """A copy of an item may leave the program only if nothing else can refer to that item."""
    taken_out = {e.array.func: e for e in survey.entries if e.is_read and e.form}
    for values in survey.exits:
        direct = [taken_out[value] for value in values if value in taken_out]
        wrong = [taken_out[f] for v in values for f in survey.graph.origins([v]) if f in taken_out]
        origins = Counter(e.form and e.form.origin for e in direct)
        for entry in direct:
            assert entry.form
            if origins[entry.form.origin] > 1 or entry.is_early or _has_others(survey, entry.form):
                wrong.append(entry)
        if wrong:
            _use_references(w, [e.form for e in wrong], "an array leaves the list that holds it")


def _has_others(survey: _Survey, form: ItemType) -> bool:
    """Whether any array that was appended to the list may have another name."""
    held = {s.func for s in survey.statements if isinstance(s, Hold | Take)}
    shared = held.union(survey.w.builder.effects.inputs, *survey.exits)
    uses = Counter(e.array.func for e in survey.entries)
    return any(
        e.array.whole is not TRUE
        or e.array.func in shared
        or uses[e.array.func] > 1
        or not survey.is_new_each_turn(e)
        for e in survey.packed(form)
        if not (e.is_read or e.is_early)
    )


def _check_strides(w: Walker, survey: _Survey) -> None:
    """A copy that is read back is dense, and so must be what it stands for."""
    for entry in survey.entries:
        form = entry.form
        if form and entry.is_read and not all(is_dense(e.array) for e in survey.packed(form)):
            _use_references(w, [form], "an array in a list would have other strides")


def _is_wasteful(w: Walker, survey: _Survey, entry: Collected, form: ItemType) -> bool:
    """Whether packing this array in each turn of a loop takes more memory than NumPy would."""
    array, count = entry.array, w.builder.resolve(entry.array.count)
    if (size := index.static(count)) is not None and size <= _TINY:
        return False
    size = w.builder.hint(count)
    is_steady = form.is_reserved or (size is not None and size <= _SMALL)  # or it grows by copying
    is_view = array.func in w.builder.effects.taken and array.whole is not TRUE
    if is_view or array.func not in survey.turn[entry]:
        return not (form.is_stacked and is_steady)  # NumPy copies these only to stack them
    return not (form.is_stacked or is_steady)


def _check_views_have_one_name(w: Walker, survey: _Survey) -> None:
    """A view leaves the program as a new ndarray, so it must not leave by two ways."""
    views = [e for e in survey.entries if not e.is_copy and e.array.whole is not TRUE]
    uses = Counter(id(e.array) for e in views)
    in_variables = {(s.func, s.offset) for s in survey.statements if type(s) is Hold}

    def has_other_names(entry: Collected) -> bool:
        array = entry.array
        return (
            uses[id(array)] > 1
            or not survey.is_new_each_turn(entry)
            or any(array is other for other in w.exported)
            or (array.func, array.offset) in in_variables
            or _is_out_of_a_slot(w, array)
        )

    for entry in views:
        assert entry.form and entry.form.references
        slot = entry.form.references.slot
        for values in survey.exits:
            ways = sum(value is slot or slot in survey.graph.origins([value]) for value in values)
            if ways > 1 or (ways and has_other_names(entry)):
                raise Unroll("returning a view in a list that has other names too", entry.form.loop)


def _is_out_of_a_slot(w: Walker, array: Array) -> bool:
    is_all = array.coordinates == AXES[: array.ndim] and array.extents == array.func.extents
    return is_all and array.func in w.builder.effects.taken
