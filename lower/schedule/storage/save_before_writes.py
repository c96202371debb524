"""Saving the elements that an UNDO would have to restore, ahead of the writes to them.

Only elements that the function assigns are saved. A write's footprint moves out of the loops and
branches around it for as long as that stays true, so most are a few long runs, saved once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lower.analysis.accesses import memory_order
from lower.analysis.calls import Procedure, procedure_calls
from lower.analysis.cost import turn_work
from lower.analysis.effects import effects, may_skip_rest
from lower.analysis.traversal import entry_facts, in_domain
from lower.context import Context
from lower.notes import Remark
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TRUE,
    Expr,
    Func,
    Sym,
    any_of,
    apply,
    const,
    negation,
    read,
    union,
)
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.ops import OPS
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Exit,
    Extern,
    For,
    If,
    Label,
    Leave,
    Let,
    Program,
    Range,
    Realize,
    Save,
    Scope,
    Statement,
    While,
    scalar_store,
)
from tracer.ir.records import record
from tracer.ir.rewrite import substitute
from tracer.ir.walk import (
    blocks_of,
    contains,
    escapes,
    find_all,
    map_blocks,
    may_undo,
    statements_in,
)

_MOST_PASSED = 64  # statements, which keeps the pass linear
_LARGE_BYTES = 1 << 30
_LONG = 2 * 10**8  # units of work, which take some tens of milliseconds


def save_before_writes(program: Program, context: Context) -> Program:
    at_risk = set(statements_in(program.body) if program.revocable else ())
    _find_at_risk(program.body, False, {}, at_risk)
    saver = _Saver(program, find_aliases(program), at_risk)
    ahead, body = saver.block(program.body, entry_facts(program), frozenset())
    for func, line in saver.saved.items():
        context.notes.append(Remark(line, f"{func.name} is saved, in case Python has to take over"))
    body = (*saver.flags, *saver.statements(ahead), *body)
    is_saved = TRUE if program.is_atomic and not saver.has_writes else saver.may_fail
    return replace(program, body=body, is_saved=is_saved)


def _may_be_interrupted(program: Program) -> Expr:
    """Signals wait for a tenth of a second, so a short call need not be saved for their sake."""
    parameters = frozenset(program.parameters)

    def work(s: Statement) -> Expr:
        if isinstance(s, Extern) and isinstance(s.routine, Procedure):
            return index.of(_LONG * contains((For, While), s.routine.program.body))
        if not isinstance(s, For | While):
            return index.add(*(work(inner) for block in blocks_of(s) for inner in block))
        total = index.mul(s.extent, turn_work(s)) if isinstance(s, For) else None
        return total if total and total.free <= parameters and not total.funcs else index.of(_LONG)

    return index.at_least(index.add(*map(work, program.body)), _LONG)


def _may_lack_memory(program: Program) -> Expr:
    """Where a smaller array cannot be had, Python itself may fail anywhere."""
    made = [(s.func, s.func.extents) for s in find_all(Allocate, program.body)]
    for call, procedure in procedure_calls(program.body):
        given, inner = procedure.as_called_by(call), find_all(Allocate, procedure.program.body)
        made += [(s.func, tuple(map(given, s.func.extents))) for s in inner]
    tests = []
    for func, extents in (pair for pair in made if pair[1]):
        size = index.float_product(extents)
        if not size.free <= frozenset(program.parameters):
            return TRUE
        most = const(_LARGE_BYTES / func.dtype.itemsize, size.dtype)
        tests.append(apply(OPS["greater"], (size, most), BOOL))
    return any_of(*tests)


def _find_at_risk(
    block: Block, follows: bool, scopes: dict[Label, bool], found: set[Statement]
) -> bool:
    """Collect the statements after which an UNDO may come; `follows` is that for the block's end.

    Returns the same for the block's start.
    """
    for s in reversed(block):
        if follows:
            found.add(s)
        if isinstance(s, Exit | Check):
            follows = may_undo((s,)) or (follows and isinstance(s, Check))
        elif isinstance(s, Leave):
            follows = scopes[s.label]
        elif isinstance(s, For | While):
            follows = follows or may_undo(s.body) or any(scopes[k] for k in escapes(s))
            _find_at_risk(s.body, follows, scopes, found)
        elif blocks_of(s):
            if isinstance(s, Scope):
                scopes[s.label] = follows
            starts = [_find_at_risk(inner, follows, scopes, found) for inner in blocks_of(s)]
            follows = any(starts)
    return follows


@record(frozen=True)
class _Footprint:
    """A run of elements, at each point of some loops and conditions."""

    func: Func
    offset: Expr
    count: Expr = ONE
    stride: Expr = ONE
    nest: tuple[Range | Expr, ...] = ()  # outermost first
    in_bounds: bool = False  # even if a Check ahead of the write would fail

    @property
    def exprs(self) -> list[Expr]:
        around = [level.extent if isinstance(level, Range) else level for level in self.nest]
        return [self.offset, self.count, self.stride, *around]

    @property
    def free(self) -> frozenset[Sym]:
        counters = {level.var for level in self.nest if isinstance(level, Range)}
        return union(e.free for e in self.exprs) - counters

    @property
    def reads_memory(self) -> bool:
        return any(e.funcs for e in self.exprs)

    def with_value(self, sym: Sym, value: Expr) -> _Footprint:
        def new(e: Expr) -> Expr:
            return substitute(e, {sym: value})

        nest = [Range(x.var, new(x.extent)) if isinstance(x, Range) else new(x) for x in self.nest]
        run = new(self.offset), new(self.count), new(self.stride)
        return _Footprint(self.func, *run, tuple(nest), self.in_bounds)

    def only_if(self, condition: Expr, facts: Facts) -> _Footprint:
        condition = facts.simplify(condition)
        return self if condition is TRUE else replace(self, nest=(condition, *self.nest))

    def repeated(self, axis: Range, facts: Facts) -> _Footprint:
        """All turns of a loop together: one longer run, if they make one."""
        if axis.var not in self.free:
            return self.only_if(index.at_least(axis.extent, 1), facts)
        offset, count, stride = self.offset, self.count, self.stride
        step = index.slope(offset, axis.var)
        if step is None or self.reads_memory or any(axis.var in e.free for e in self.exprs[1:]):
            return self._within(axis)
        turns = facts.simplify(index.maximum(axis.extent, 0))
        first = replace(self, offset=substitute(offset, {axis.var: ZERO}))
        if count is ONE:
            return replace(first, count=turns, stride=step)
        if step is index.mul(count, stride):
            return replace(first, count=index.mul(count, turns))
        if index.static(step) in (1, -1) and index.static(stride) not in (1, -1) and not self.nest:
            across = Sym("k")  # the run should be the one along memory
            row = replace(first, offset=index.add(first.offset, index.mul(across, stride)))
            return replace(row, count=turns, stride=step).repeated(Range(across, count), facts)
        return self._within(axis)

    def _within(self, axis: Range) -> _Footprint:
        counter = Sym(axis.var.name)
        inner = self.with_value(axis.var, counter)
        return replace(inner, nest=(Range(counter, axis.extent), *inner.nest))

    def ahead_of(self, s: Statement) -> _Footprint | None:
        """The same elements in terms of what is known before `s`; None if it must follow that."""
        used = effects(s)
        if self.reads_memory or (used.checks and not self.in_bounds) or self.func in used.binds:
            return None
        if isinstance(s, Let) and s.sym in self.free:
            is_index = s.sym.dtype == INDEX and not s.value.funcs
            return self.with_value(s.sym, s.value) if is_index else None
        return None if may_skip_rest(s) or not used.binds.isdisjoint(self.free) else self

    def covers_func(self, facts: Facts) -> bool:
        size = facts.simplify(index.mul(*self.func.extents))
        return (self.offset, self.count, self.stride, self.nest) == (ZERO, size, ONE, ())


def _footprints(s: Realize | Extern, facts: Facts) -> Iterator[_Footprint]:
    if isinstance(s, Extern):
        for out in s.outputs:
            point = AXES[: len(out.extents)]
            offset = index.add(out.offset, index.address(point, out.strides))
            yield _over(_Footprint(out.func, offset), map(Range, point, out.extents), facts)
        return
    for d in s.definitions:
        ranges = {r.var: r for r in s.domain}
        domain = [ranges[var] for var in memory_order(s)] if s.domain else []
        if d.initial is not None:  # it is stored even where no point contributes
            domain = [r for r in domain if any(r.var in e.free for e in d.index)]
        inside = in_domain(facts, s.domain)
        bounds = (index.within(e, 0, n) for e, n in zip(d.index, d.func.extents, strict=True))
        element = _Footprint(
            d.func,
            index.address(d.index, d.func.strides),
            in_bounds=d.func not in facts.maybe_unallocated and all(map(inside.decide, bounds)),
        )
        yield _over(element.only_if(d.where if d.initial is None else TRUE, inside), domain, facts)


def _over(element: _Footprint, domain: Iterable[Range], facts: Facts) -> _Footprint:
    for axis in reversed(list(domain)):
        element = element.repeated(axis, facts)
    return element


class _Saver:
    """Its Facts never rest on a Check, so that they hold for a footprint that has passed one."""

    def __init__(self, program: Program, aliases: Aliases, at_risk: set[Statement]) -> None:
        self._aliases, self._at_risk = aliases, at_risk
        self.may_fail: Expr = FALSE
        if program.is_atomic:
            self.may_fail = any_of(_may_be_interrupted(program), _may_lack_memory(program))
        self.has_writes = False
        self._fixed = {*program.inputs, *program.parameters}
        self._loops = 0  # around the current block
        self.flags: list[Statement] = []  # for the start of the program
        self.saved: dict[Func, int] = {}  # with the line of the first write

    def block(
        self, block: Block, facts: Facts, done: frozenset[_Footprint | Func]
    ) -> tuple[list[_Footprint], Block]:
        """The footprints that can be saved ahead of the block, and the block with the others."""
        before: list[list[_Footprint]] = [[] for _ in range(len(block) + 1)]  # last: the block
        changed = []
        for position, s in enumerate(block):
            footprints, new = self._statement(s, facts, done)
            changed.append(new)
            for footprint in footprints:
                if footprint in done or footprint.func in done:
                    continue
                if not footprint.reads_memory:
                    done |= {footprint.func if footprint.covers_func(facts) else footprint}
                place = position
                while place > max(position - _MOST_PASSED, 0):
                    if not (earlier := footprint.ahead_of(block[place - 1])):
                        break
                    place, footprint = place - 1, earlier
                before[place if place or footprint.reads_memory else -1].append(footprint)
            if isinstance(s, Let) and s.sym.dtype == INDEX:
                facts = facts.assuming(index.equal(s.sym, s.value))
        pairs = zip(before, changed, strict=False)
        return before[-1], tuple(t for own, s in pairs for t in (*self.statements(own), s))

    def _statement(
        self, s: Statement, facts: Facts, done: frozenset[_Footprint | Func]
    ) -> tuple[list[_Footprint], Statement]:
        written = [f for f in effects(s).writes if self._aliases.visible(f) and f not in done]
        if not written:
            return [], s
        self.has_writes = True
        if isinstance(s, Realize | Extern):
            is_due = TRUE if s in self._at_risk else self.may_fail
            footprints = () if is_due is FALSE else _footprints(s, facts)
            found = [f.only_if(is_due, facts) for f in footprints if f.func in written]
            for footprint in found:
                self.saved.setdefault(footprint.func, s.line)
            return found, s
        if isinstance(s, If):
            return self._branch(s, facts, done)
        if isinstance(s, For | While):
            return self._loop(s, facts, done)
        (inner,) = blocks_of(s)
        ahead, body = self.block(inner, facts, done)
        return ahead, map_blocks(s, lambda _: body)

    def _branch(
        self, s: If, facts: Facts, done: frozenset[_Footprint | Func]
    ) -> tuple[list[_Footprint], Statement]:
        conditions = s.condition, negation(s.condition)
        arms = [
            self.block(arm, facts.assuming(condition), done)
            for arm, condition in zip(blocks_of(s), conditions, strict=True)
        ]
        shared = [f for f in arms[0][0] if f in arms[1][0]]
        lifted, blocks = list(shared), []
        for (ahead, body), condition in zip(arms, conditions, strict=True):
            own = [f for f in ahead if f not in shared]
            if condition.funcs:
                body = (*self.statements(own), *body)
            else:
                lifted += [f.only_if(condition, facts) for f in own]
            blocks.append(body)
        return lifted, replace(s, then=blocks[0], otherwise=blocks[1])

    def _loop(
        self, s: For | While, facts: Facts, done: frozenset[_Footprint | Func]
    ) -> tuple[list[_Footprint], Statement]:
        axes = (Range(s.var, s.extent),) if isinstance(s, For) else ()
        self._loops += 1
        ahead, body = self.block(s.body, in_domain(facts, axes), done)
        runs_out, has_checks = not may_skip_rest(s), effects(s).checks
        lifted, kept = [], []
        for footprint in ahead:
            varies = any(axis.var in footprint.free for axis in axes)
            if varies and not (runs_out and (footprint.in_bounds or not has_checks)):
                kept.append(footprint)
            else:
                lifted.append(_over(footprint, axes, facts))
        body = (*self.statements(kept), *body)
        self._loops -= 1
        return lifted, replace(s, body=body)

    def statements(self, footprints: Iterable[_Footprint]) -> Iterator[Statement]:
        for f in footprints:
            s: Statement = Save(f.func, f.offset, f.count, f.stride)
            for level in reversed(f.nest):
                s = (
                    For(level.var, level.extent, (s,))
                    if isinstance(level, Range)
                    else If(level, (s,))
                )
            is_same_each_turn = not f.reads_memory and self._fixed.issuperset((f.func, *f.free))
            yield self._once(s) if self._loops and is_same_each_turn else s

    def _once(self, s: Statement) -> Statement:
        is_due = index.dense_func("unsaved", BOOL)
        self.flags += Allocate(is_due), scalar_store(is_due, (), TRUE)
        return If(read(is_due), (s, scalar_store(is_due, (), FALSE)))
