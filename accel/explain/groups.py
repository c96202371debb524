"""The groups of a scheduled program, traced back to the lines that were fused into each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from typing import Any, cast

from accel.explain import words
from accel.explain.plan import Plan
from accel.explain.source import Source, Spot
from accel.explain.traffic import (
    Loop,
    Sizes,
    Step,
    Traffic,
    as_compiled,
    bytes_moved,
    combines_parts,
    in_numpy,
    is_pass,
    is_scalar_sweep,
    steps,
)
from lower.analysis.calls import Procedure
from lower.analysis.effects import bound_in, effects, own_effects
from lower.layout.state import Layouts
from lower.layout.tensors import Nest
from lower.notes import Grouped, NotMerged, Remark, Tiled
from lower.pipeline import Lowered
from tracer.ir.expr import BOOL, Func, Role, Sym
from tracer.ir.lines import Line
from tracer.ir.program import (
    Allocate,
    Exit,
    Extern,
    For,
    Hold,
    Leave,
    Let,
    Parallel,
    Program,
    Realize,
    Scope,
    Statement,
    Take,
)
from tracer.ir.records import record
from tracer.ir.walk import blocks_of, find_all, statements_in


@record(eq=False)
class Group:
    """Work that makes one pass over memory."""

    label: str
    what: str = ""  # "2 loop nests"
    spots: set[Spot] = field(default_factory=set)
    last: Spot | None = None  # of the last statement that it computes
    entry: Spot | None = None  # the same, or else the call of the helper in which that is
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    follows: list[Group] = field(default_factory=list)  # those whose results it reads
    repeats: str = ""  # "50 times in the loop at line 3"
    details: list[str] = field(default_factory=list)  # tiles, layouts, what became of loops
    moved: int = 0  # bytes, in the whole call


@record(frozen=True)
class Schedule:
    """All that a report says about one program."""

    groups: list[Group]
    scalar: set[Spot]  # compiled, but in no group
    refusals: list[str]
    ours: Traffic
    numpys: Traffic
    open_loops: set[Spot]  # whose length depends on data


def read_schedule(plan: Plan, source: Source, labels: Iterator[str]) -> Schedule:
    whole = plan.trace.program, plan.lowered
    return _Reader(plan, source, labels, *whole, plan.parameters).schedule()


def _name(func: Func) -> str:
    return words.variable(func.name.removesuffix("_parts" * (func.role is Role.PARTIAL_RESULTS)))


def _stage_key(s: Realize, func: Func) -> tuple[int, str]:
    """Passes rebuild statements and Funcs, but keep the Line and the name."""
    return id(s.line), _name(func)


def _nests(statements: Iterable[Statement]) -> list[Realize]:
    return [s for s in find_all(Realize, tuple(statements)) if s.domain]


def _variables_defined(s: Statement) -> list[str]:
    """The user's own names for the arrays that a traced statement writes."""
    if not (isinstance(s, Realize) and s.domain and isinstance(s.line, Line)):
        return []
    known = (*s.line.code.co_varnames, *s.line.code.co_cellvars)
    return [d.func.name for d in s.definitions if d.func.ndim and _name(d.func) in known]


def _inputs_and_outputs(statements: tuple[Statement, ...]) -> tuple[list[str], list[str]]:
    scratch = bound_in(statements)
    read: dict[Func, None] = {}
    written: dict[Func, None] = {}
    for used in map(own_effects, statements_in(statements)):
        read |= {f: None for f in sorted(used.reads - scratch, key=_name) if f not in written}
        written |= dict.fromkeys(sorted(used.writes - scratch, key=_name))

    def names(funcs: Iterable[Func]) -> list[str]:
        # A boolean without dimensions is mostly a flag of our own, for an index out of range.
        return list(dict.fromkeys(_name(f) for f in funcs if f.ndim or f.dtype != BOOL))

    return names(read), names(written)


class _Reader:
    """For the plan's program, or for a procedure of it."""

    def __init__(
        self,
        plan: Plan,
        source: Source,
        labels: Iterator[str],
        traced: Program,
        lowered: Lowered,
        parameters: Sequence[Any],
    ) -> None:
        self.plan, self.source, self.labels = plan, source, labels
        self.traced, self.lowered, self.parameters = traced, lowered, parameters
        self.sizes = Sizes(lowered.scheduled, parameters)
        notes = self.lowered.notes
        self.tilings = {note.turn: note for note in notes if isinstance(note, Tiled)}
        self.merges: defaultdict[int, list[Grouped]] = defaultdict(list)  # by each stage's Line
        for note in notes:
            for stage in note.stages if isinstance(note, Grouped) else ():
                self.merges[id(stage.line)].append(cast(Grouped, note))
        # The last remark on a loop is what became of it.
        remarks = [note for note in notes if isinstance(note, Remark)]
        self.remarks = {id(note.line): note for note in remarks if not note.inside}
        self.remarks_inside = {note.inside: note for note in remarks if note.inside}
        self.layouts = {
            nest.statement: (nest, layouts)
            for layouts in self.lowered.layouts
            for nest in layouts.program.nests
        }
        self.members: dict[Group, list[Step]] = {}
        # By Line, for the statements that were kept. Scalar ones, and those not run, have none.
        kept = (id(s.line) for s in statements_in(self.lowered.scheduled.body))
        self.homes: dict[int, list[Group]] = {line: [] for line in (*kept, *self.merges)}
        self.variables: defaultdict[Group, dict[str, None]] = defaultdict(dict)  # last one first
        self.stages: dict[tuple[int, str], Group] = {}

    def schedule(self) -> Schedule:
        self._collect()
        scalar = self._attribute_lines()
        for group, members in self.members.items():
            self._describe(group, members)
        self._note_vectorised_loops()
        self._link()
        traced_sizes = Sizes(self.traced, self.parameters)
        loops = [s for s in statements_in(self.traced.body) if isinstance(s, Loop)]
        open_loops = [s for s in loops if traced_sizes.turns(s) is None and self._is_users(s)]
        inner = [*self._procedures()]
        return Schedule(
            [*self.members, *(group for schedule in inner for group in schedule.groups)],
            scalar,
            [*dict.fromkeys(self._refusals()), *(text for s in inner for text in s.refusals)],
            as_compiled(self.lowered, self.sizes),
            in_numpy(self.traced, traced_sizes, lambda loop: not self._is_users(loop)),
            {self._spots(s)[0] for s in open_loops},
        )

    def _procedures(self) -> Iterator[Schedule]:
        """Each is told of once, with the sizes of its first call."""
        callers: defaultdict[Procedure, dict[Group, Extern]] = defaultdict(dict)
        for group, ((s, _), *_) in self.members.items():
            if isinstance(s, Extern) and isinstance(s.routine, Procedure):
                callers[s.routine][group] = s
        for procedure, calls in callers.items():
            given = self.sizes.passed_by(next(iter(calls.values())))
            forms = procedure.program, self.lowered.procedures[procedure]
            schedule = _Reader(self.plan, self.source, self.labels, *forms, given).schedule()
            own, theirs = ([g.label for g in groups] for groups in (schedule.groups, calls))
            for group in calls:
                group.what = f"a call of the shared code {words.some(own, 5)}"
            for group in schedule.groups:
                group.details.append(f"compiled once for {words.some(theirs, 5)}")
            yield schedule

    def _spots(self, s: Statement) -> list[Spot]:
        return self.source.spots(s.line, self.plan.function.__code__.co_filename)

    def _where(self, s: Statement) -> str:
        return next(map(self.source.name, self._spots(s)), f"line {s.line}")

    def _is_users(self, loop: Statement) -> bool:
        """As against a loop that stands for one call, such as `cumsum`."""
        return any(map(self.source.is_loop, self._spots(loop)[:1]))

    def _merges_in(self, s: Statement) -> set[Grouped]:
        """A nest has the Line of one of its stages. So may a buffer, which has another name."""
        return {
            merge
            for nest in _nests([s])
            for merge in self.merges.get(id(nest.line), ())
            if _name(nest.definitions[0].func)
            in {_name(t.definitions[0].func) for t in merge.stages}
        }

    def _collect(self) -> None:
        """Make a Group of each pass, and find which traced statements it kept."""
        group, last_merges = None, set[Grouped]()
        for step in steps(self.lowered.scheduled.body, self.sizes, is_scalar_sweep):
            s = step.statement
            if not is_pass(s):
                continue
            merges = self._merges_in(s)
            untiled = merges if isinstance(s, Realize) else set()
            if group is None or not (combines_parts(s) or untiled & last_merges):
                group, last_merges = Group(next(self.labels)), untiled
            self.members.setdefault(group, []).append(step)
            for t in (*statements_in((s,)), *[stage for m in merges for stage in m.stages]):
                if group not in self.homes[id(t.line)]:
                    self.homes[id(t.line)].append(group)
                for d in t.definitions if isinstance(t, Realize) else ():
                    assert isinstance(t, Realize)
                    self.stages[_stage_key(t, d.func)] = group

    def _attribute_lines(self) -> set[Spot]:
        """A statement that was inlined belongs to the groups of those that use its value."""
        users: defaultdict[Sym | Func, set[Group]] = defaultdict(set)
        scalar: set[Spot] = set()
        for s in reversed(list(statements_in(self.traced.body))):
            if isinstance(s, Allocate | Hold | Take | Exit | Scope | Leave):
                continue
            used, spots = own_effects(s), self._spots(s)
            if id(s.line) in self.homes:
                groups = set(self.homes[id(s.line)])
                for name in used.writes | used.binds:
                    users[name] = set(groups)
            else:
                groups = {g for name in used.writes | used.binds for g in users[name]}
                self.homes[id(s.line)] = [g for g in self.members if g in groups]
            for name in used.reads | used.syms:
                users[name] |= groups
            for group in groups:
                group.spots.update(spots)
                self.variables[group] |= dict.fromkeys(_variables_defined(s))
                if spots and isinstance(s, Realize | Extern) and group.last is None:
                    group.last, group.entry = spots[0], spots[-1]
            scalar.update(spots)
        return scalar.difference(*[group.spots for group in self.members])

    def _describe(self, group: Group, members: list[Step]) -> None:
        statements = tuple(step.statement for step in members)
        first, loops = members[0]
        nests = _nests(s for s in statements if s is first or not combines_parts(s))
        group.what = self._kind(first, len(nests))
        group.reads, group.writes = _inputs_and_outputs(statements)
        times = self.sizes.repeats(loops)
        group.moved = sum(bytes_moved(s, self.sizes, times) for s in statements)
        if loops:
            known = all(self.sizes.turns(loop) is not None for loop in loops)
            often = f"{words.count(times, 'time')} in" if known else "in each turn of"
            group.repeats = f"{often} the loop at {self._where(loops[-1])}"
        if isinstance(first, Parallel) and (tiling := self.tilings.get(first.var)):
            sizes = [self.sizes.of(size) for size in tiling.sizes]
            extents = [self.sizes.of(extent) for extent in tiling.extents]
            group.details.append(words.tiles(sizes, extents, tiling.rule))
        group.details += dict.fromkeys(self._remarks(statements, loops))
        group.details += self._layouts(nests)
        if isinstance(first, Extern) and isinstance(first.routine, Procedure):
            return
        stored = {_name(f) for s in statements for f in effects(s).funcs}
        if inlined := [name for name in reversed(self.variables[group]) if name not in stored]:
            group.details.append(f"inlined: {', '.join(inlined)}")

    def _kind(self, s: Statement, nests: int) -> str:
        if isinstance(s, Extern):
            return f"a call of {'the library' if self.plan.on_gpu else 'NumPy'}'s {s.routine.title}"
        if isinstance(s, Parallel) and s.var not in self.tilings:
            call, *others = [t for t in s.body if not isinstance(t, Let)] or [s]
            if isinstance(call, Extern) and not others:
                return f"{self._kind(call, 0)}, in blocks on threads"
            return "a loop on threads"
        if isinstance(s, Loop):
            return "a scalar loop"
        return words.count(nests, "loop nest") + " without tiles" * isinstance(s, Realize)

    def _layouts(self, statements: list[Realize]) -> Iterator[str]:
        names: defaultdict[str, dict[str, None]] = defaultdict(dict)
        in_scratch: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for s in statements:
            if s in self.layouts:
                nest, layouts = self.layouts[s]
                names[_register_layout(nest, layouts)] |= {
                    _name(d.func): None for d in s.definitions
                }
                for d in s.definitions:
                    if shared := layouts.shared(d.func):
                        rule = layouts.chosen_by[d.func]
                        if d.func in layouts.pinned and not any(pin.shared for pin in d.pins):
                            rule = "dense, so that rows can be joined"
                        in_scratch[words.shared_layout(shared, rule)][_name(d.func)] = None
        yield from (f"layout {text} for {', '.join(own)}" for text, own in names.items())
        yield from (f"scratch {text} for {', '.join(own)}" for text, own in in_scratch.items())

    def _remarks(self, statements: tuple[Statement, ...], loops: Iterable[Loop]) -> Iterator[str]:
        for loop in loops:
            if isinstance(loop, For) and (remark := self.remarks_inside.get(loop.var)):
                yield f"{self._where(loop)}: {words.plain(remark.text)}"
        for s in statements_in(statements):
            is_hidden = isinstance(s, Allocate) or (isinstance(s, Loop) and not self._is_users(s))
            if (remark := self.remarks.get(id(s.line))) and not is_hidden:
                yield f"{self._where(s)}: {words.plain(remark.text)}"

    def _note_vectorised_loops(self) -> None:
        kept = {id(s.line) for s in statements_in(self.lowered.scheduled.body) if blocks_of(s)}
        loops: defaultdict[Group, list[Spot]] = defaultdict(list)
        for s in statements_in(self.traced.body):
            if isinstance(s, For) and id(s.line) not in kept and self._is_users(s):
                stores = find_all(Realize, s.body)
                for group in {g for t in stores for g in self.homes.get(id(t.line), ())}:
                    loops[group].append(self._spots(s)[0])
        for group, spots in loops.items():
            group.spots.update(spots)
            where = self.source.ranges(spots, whole_statements=False)
            turns = "loop's" if len(set(spots)) == 1 else "loops'"
            group.details.append(f"{where}: the {turns} turns are vectorised")

    def _link(self) -> None:
        writers: defaultdict[object, set[Group]] = defaultdict(set)
        owners = {step.statement: g for g, members in self.members.items() for step in members}
        for s, _ in steps(self.lowered.scheduled.body, self.sizes, is_scalar_sweep):
            used = effects(s)
            needs: list[object] = [*used.reads, *used.syms]
            gives: list[object] = [*used.writes, *used.binds]
            if isinstance(s, Take | Hold):
                (needs if isinstance(s, Take) else gives).append(s.slot)
            earlier = {g for name in needs for g in writers[name]}
            if group := owners.get(s):
                earlier |= set(group.follows)
                group.follows = [g for g in self.members if g in earlier and g is not group]
            for name in gives if not isinstance(s, Allocate) else ():
                writers[name] = {group} if group else earlier

    def _refusals(self) -> Iterator[str]:
        """One reason for each pair of groups, those that move the most memory first."""
        reasons: dict[tuple[Group, Group], str] = {}
        for note in self.lowered.notes:
            if isinstance(note, NotMerged):
                keys = (_stage_key(s, s.definitions[0].func) for s in (note.first, note.second))
                first, second = map(self.stages.get, keys)
                if first and second and first is not second:
                    reasons.setdefault((first, second), words.plain(note.reason))
        partners: defaultdict[tuple[Group, str], list[str]] = defaultdict(list)
        for first, second in sorted(reasons, key=lambda pair: -min(g.moved for g in pair)):
            partners[first, reasons[first, second]].append(second.label)
        for (first, reason), labels in partners.items():
            yield f"{first.label} with {words.some(sorted(labels), 5)}: {reason}"
        for members in self.members.values():
            for loop in members[0].loops:
                remark = self.remarks.get(id(loop.line))
                if remark and (reason := remark.obstacle):
                    yield f"the turns of the loop at {self._where(loop)}: {words.plain(reason)}"


def _register_layout(nest: Nest, layouts: Layouts) -> str:
    layout = layouts.register(nest)
    assert layout is not None
    conversions = sum(value.nest is nest for value, _ in layouts.conversions)
    return words.register_layout(layout, layouts.chosen_by[nest], conversions)
