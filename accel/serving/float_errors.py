"""From the floating-point flags of compiled code to NumPy's own warnings.

Fused code cannot tell which operation raised a flag, or whether NumPy would have minded. So the
plain function is run beside the call, as a witness, and what NumPy says there is passed on. Where
it cannot be, the program is searched: see `suspects`. The result is always the compiled one. While
the flags and the filters stay the same, later calls repeat those warnings, and ask again less and
less often.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from accel.config import Options
from accel.serving.notices import WORDS, Notice
from lower.cpu.abi import FLAG_BITS
from tracer.ir.expr import Const, Func, const
from tracer.ir.program import Allocate, BorrowItem, Exit, For, Realize, Statement, While
from tracer.ir.rewrite import substituter
from tracer.ir.routines.words import Words
from tracer.ir.walk import exprs_of, operands_of, statements_in
from tracer.traces import filters, replay
from tracer.traces.guards import SameObject
from tracer.traces.sources import Argument, Attribute, Source, Viewed
from tracer.traces.trace import Trace

if TYPE_CHECKING:
    from accel.serving.suspects import Suspects
    from accel.serving.witness import Testimony

# Of the arrays that a call writes, those that overlap them, and the generators that it draws from.
Copies: TypeAlias = dict[Source, Any]

MAX_KEPT_BYTES = 1 << 24  # of those, when they are copied in case the call warns
# That is before the first call, and the next after a flag; or before several, if they are small.
WATCHED_CALLS, SMALL_BYTES = 4, 1 << 16
MAX_WITNESS_BYTES = 1 << 27  # of any one array that the plain function needs
MAX_PROBE_BYTES = 1 << 30  # likewise, unless an input is as large; a probe is usually fused too
MAX_LOOP_SECONDS = 0.25  # Python may take a thousand times as long over a loop
# Each call with the same flags has a witness until they have taken this long, or are this many.
EAGER_SECONDS, EAGER_CALLS = 0.02, 64
_MAX_PRECEDENTS = 32


def watched_flags() -> int | None:
    """The flags that the error state wants warnings for; None if only NumPy can honour it."""
    state: dict[str, object] = dict(np.geterr())
    if state["under"] != "ignore" or any(state[k] not in ("ignore", "warn") for k in WORDS):
        return None
    return sum(FLAG_BITS[kind] for kind in WORDS if state[kind] == "warn")


class Precedent:
    """What some flags have turned out to mean, under some filters."""

    def __init__(self) -> None:
        actions = filters.actions()
        self.may_raise = "error" in actions
        self.notices: list[Notice] | None = None  # those of every witness so far
        self.trust = 0.0  # how many more calls need no witness
        if actions == {"ignore"}:
            self.notices, self.trust = [], math.inf
        self._is_shown = "always" in actions  # each call's words, and not just the first's
        self._known: set[Notice] = set()
        self._witnesses, self._seconds, self._interval = 0, 0.0, EAGER_CALLS

    def learn(self, notices: list[Notice], seconds: float) -> None:
        self.notices = [n for n in notices if not self._known or n in (self.notices or ())]
        self._witnesses = 1 + self._witnesses * self._known.issuperset(notices)
        self._known.update(notices)
        self._seconds += seconds
        is_cheap = self._seconds < EAGER_SECONDS and self._witnesses < EAGER_CALLS
        has_no_usual_cause = {n.flag for n in notices} != {n.flag for n in self.notices}
        is_unsure = self._is_shown and (self._witnesses < 4 or has_no_usual_cause)
        if not (self.may_raise or is_cheap or is_unsure):
            self.trust, self._interval = self._interval, 8 * self._interval


class Precedents:
    def __init__(self) -> None:
        self._known: dict[object, Precedent] = {}
        self._silencing: list[object] | None = None  # the latest filters that ignored everything

    def are_silent(self) -> bool:
        """A quick test, since ignoring a warning costs NumPy only a microsecond or two."""
        return bool(filters.in_force() == self._silencing)

    def notices(
        self, flags: int, inquire: Callable[[Precedent], list[Notice] | None]
    ) -> list[Notice] | None:
        key = flags, *filters.in_force()
        if (precedent := self._known.get(key)) is None:
            if len(self._known) >= _MAX_PRECEDENTS:
                self._known.clear()
            precedent = self._known[key] = Precedent()
        if precedent.trust == math.inf:
            self._silencing = [*filters.in_force()]
        if precedent.trust <= 0:
            return inquire(precedent)
        precedent.trust -= 1
        return precedent.notices


class Reporter:
    """Gives the warnings of one variant's calls."""

    def __init__(self, function: FunctionType, trace: Trace, options: Options) -> None:
        self._function, self._trace, self._options = function, trace, options
        self._warns = trace.dialect is None or trace.dialect.warns  # not every array library does
        self._precedents = Precedents()
        self._inputs, self._written = trace.guards.arrays, trace.guards.written
        self._calls_to_watch = WATCHED_CALLS
        self.may_copy = bool(self._written) and self._warns
        # Whether the next call should go through `originals`. The native entry looks here.
        self.is_curious = CellType(self.may_copy)

    def originals(self, binding: replay.Binding) -> Copies | None:
        """Before a call: what it will overwrite, if it is an early one or a witness is due."""
        if not self.is_curious.cell_contents:
            return None
        self._calls_to_watch -= 1
        is_small = sum(binding.value(g.source).nbytes for g in self._written) <= SMALL_BYTES
        self.is_curious.cell_contents = is_small and self._calls_to_watch > 0 and self._overwrites
        return self.copies(binding, MAX_KEPT_BYTES) if self._overwrites else None

    def __call__(self, flags: int, /, *args: Any, **kwargs: Any) -> bool:
        """For the native entry, which cannot take back writes. It has seen no error filter."""
        if self._precedents.are_silent():
            return False
        must_rerun = self.warn(flags, args, kwargs)
        if must_rerun and self._written:  # another thread has added one since
            for notice in self._suspects.sole(flags):
                notice.give()
        return must_rerun and not self._written

    def warn(
        self,
        flags: int,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        originals: Copies | None = None,
    ) -> bool:
        """Returns True, without a warning, if NumPy should run the call again and raise itself."""
        if not self._warns:
            return False
        inquire = partial(self._inquire, flags, args, kwargs, originals)
        notices = self._precedents.notices(flags, inquire)
        for notice in notices or ():
            notice.give()
        return notices is None

    def _inquire(
        self,
        flags: int,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        copies: Copies | None,
        precedent: Precedent,
    ) -> list[Notice] | None:
        """The call's warnings; None if one of them may be an exception."""
        start, binding = time.perf_counter(), replay.bind(self._trace.guards, args, kwargs)
        self._calls_to_watch = WATCHED_CALLS
        if binding and copies is None and not self._overwrites:
            copies = self.copies(binding, MAX_WITNESS_BYTES)
        if binding is None or copies is None:
            if precedent.may_raise:
                return None
            notices = precedent.notices = self._suspects.sole(flags)
            can_wait = bool(binding and self._to_copy(binding, MAX_KEPT_BYTES))
            self.is_curious.cell_contents = can_wait
            precedent.trust = 0 if can_wait else EAGER_CALLS
            return notices

        largest, notices, unheard = self._largest_temporary(binding), [], flags
        if largest <= MAX_WITNESS_BYTES and self._can_witness(copies):
            heard = self._listen(binding, copies, to_the_end=precedent.may_raise)
            if precedent.may_raise and (heard.raises or not heard.is_whole):
                return None
            notices = [notice for notice in heard.notices if notice.flag & flags]
            unheard = 0 if heard.is_whole else flags & ~heard.flags
        elif precedent.may_raise:
            return None
        if unheard and largest <= max([MAX_PROBE_BYTES, *(a.nbytes for a in binding.arrays)]):
            notices += self._probe(unheard, binding, copies)
        elif unheard:
            notices += self._suspects.sole(unheard)
        precedent.learn(notices, time.perf_counter() - start)
        self.is_curious.cell_contents = self._overwrites and not precedent.trust
        return notices

    def _can_witness(self, copies: Copies) -> bool:
        """The plain function can be given a copy only of an argument that it finds nowhere else."""
        checks = self._trace.guards.checks
        twins = [(g.first, g.second) for g in checks if isinstance(g, SameObject) and g.same]
        found = [s for pair in twins if not copies.keys().isdisjoint(pair) for s in pair]
        found += [_owners(source)[-1] for source in copies]
        return not self._trace.changed and all(isinstance(source, Argument) for source in found)

    def _listen(self, binding: replay.Binding, copies: Copies, to_the_end: bool) -> Testimony:
        from accel.measuring.copying import faithful_copy
        from accel.serving import witness

        args, kwargs = binding.args, binding.kwargs
        spare = faithful_copy([*copies.values()])  # a probe may need them after this
        own = {id(binding.value(source)): copy for source, copy in zip(copies, spare, strict=True)}
        given = [own.get(id(value), value) for value in (*args, *kwargs.values())]
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        has_loops = any(isinstance(s, For | While) for s in self._statements)
        limit = MAX_LOOP_SECONDS if has_loops and not to_the_end else None
        return witness.listen(partial(self._function, *given[: len(args)], **named), limit)

    def _probe(self, flags: int, binding: replay.Binding, copies: Copies) -> list[Notice]:
        def array(source: Source) -> Any:
            if isinstance(source, Viewed) and isinstance(source.view, Words):
                return source.view(copies.get(source.base, binding.value(source.base)))
            return copies.get(source, binding.value(source))

        program, arrays = self._trace.program, {g.func: array(g.source) for g in self._inputs}
        inputs = [arrays[func] for func in program.inputs]
        return self._suspects.caught(flags, inputs, binding.parameters(program))

    def _largest_temporary(self, binding: replay.Binding) -> int:
        """In NumPy, in bytes. Fusion may be what lets this call run at all."""
        fixed = substituter({sym: const(n, sym.dtype) for sym, n in binding.numbers.items()})
        sizes = [0]
        for func in (s.func for s in self._statements if isinstance(s, Allocate)):
            known = (int(n.value) for n in map(fixed, func.extents) if isinstance(n, Const))
            sizes.append(math.prod(known) * func.dtype.itemsize)
        return max(sizes)

    def copies(self, binding: replay.Binding, most: int = MAX_WITNESS_BYTES) -> Copies | None:
        """Of what the call writes, as it is now; None if that is too much."""
        from accel.measuring.copying import faithful_copy

        found = self._to_copy(binding, most)
        return found and dict(zip(found, faithful_copy([*found.values()]), strict=True))

    def _to_copy(self, binding: replay.Binding, most: int) -> Copies | None:
        written = [binding.value(g.source) for g in self._written]
        spans = (np.dot(np.subtract(a.shape, 1), np.abs(a.strides)) for a in written if a.size)
        has_items = any(isinstance(s, BorrowItem) for s in self._statements)  # known by address
        if written and (has_items or sum(spans) > most):
            return None
        return {
            owner: binding.value(owner)
            for g in self._inputs
            if g.writeable or any(np.may_share_memory(binding.value(g.source), a) for a in written)
            for owner in _owners(g.source)
        }

    @cached_property
    def _suspects(self) -> Suspects:
        from accel.serving.suspects import Suspects

        trace = self._trace
        return Suspects(self._function, trace.program, dict(trace.wording).get, self._options)

    @cached_property
    def _statements(self) -> list[Statement]:
        return list(statements_in(self._trace.program.body))

    @cached_property
    def _overwrites(self) -> bool:
        """Whether a call may destroy some of its own input."""
        written = {guard.func for guard in self._written}
        written.update(*self._trace.program.overlaps)
        return any(not written.isdisjoint(_read_by(s)) for s in self._statements)


def _owners(source: Source) -> list[Source]:
    """The source, or if it is the state of a random generator, the objects that hold that."""
    if isinstance(source, Viewed) and isinstance(source.view, Words):
        source = source.base
    is_inner = isinstance(source, Attribute) and source.name == "_bit_generator"
    return [source, source.base] if isinstance(source, Attribute) and is_inner else [source]


def _read_by(statement: Statement) -> list[Func]:
    found = [func for e in exprs_of(statement) for func in e.funcs]
    if isinstance(statement, Realize):
        return found + [d.func for d in statement.definitions if d.combine]
    named = [] if isinstance(statement, Exit) else operands_of(statement)
    return found + [func for func in named if isinstance(func, Func)]
