"""From the floating-point flags of compiled code to NumPy's own warnings.

Fused code cannot tell which operation raised a flag, or whether NumPy would have minded. So the
plain function is run beside the call, as a witness, and what NumPy says there is passed on. The
result is always the compiled one. While the flags and the filters stay the same, later calls repeat
those warnings, and ask again less and less often.
"""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property, partial
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from accel.serving.notices import WORDS, Notice
from lower.cpu.abi import FLAG_BITS
from tracer.ir.expr import Const, Expr, Func, const
from tracer.ir.program import Allocate, Exit, For, Realize, Statement, While
from tracer.ir.rewrite import substituter
from tracer.ir.routines.words import Words
from tracer.ir.walk import exprs_of, operands_of, statements_in
from tracer.traces import filters, replay
from tracer.traces.guards import ArrayInput, Holds, SameObject
from tracer.traces.sources import Argument, Attribute, Source, Viewed
from tracer.traces.trace import Trace

if TYPE_CHECKING:
    from accel.serving.witness import Testimony

Copies: TypeAlias = dict[int, Any]  # of the arguments that a call writes, by position

MAX_KEPT_BYTES = 1 << 24  # of those, when they are copied in case the call warns
MAX_WITNESS_BYTES = 1 << 27  # of any one array that the plain function needs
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


class _Precedent:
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


class Reporter:
    """Gives the warnings of one variant's calls."""

    def __init__(self, function: FunctionType, trace: Trace) -> None:
        self._function, self._trace = function, trace
        self._warns = trace.dialect is None or trace.dialect.warns  # not every array library does
        self._precedents: dict[object, _Precedent] = {}
        checks = trace.guards.checks
        self._written = [g for g in checks if isinstance(g, ArrayInput) and g.writeable]
        # A witness must write to copies. Only an argument that is reached in no other way can be
        # swapped for one.
        twins = {
            s for g in checks if isinstance(g, SameObject) and g.same for s in (g.first, g.second)
        }
        paths = [_path_to(g.source) for g in self._written]
        self._places = [
            path[-1].position
            for path in paths
            if isinstance(path[-1], Argument) and twins.isdisjoint(path)
        ]
        self._can_witness = len(self._places) == len(self._written) and not trace.program.overlaps
        self._can_witness &= not trace.changed
        self.may_copy = bool(self._written) and self._can_witness
        # Whether the next call should go through `originals`. The native entry looks here.
        self.is_curious = CellType(self.may_copy)

    def originals(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Copies | None:
        """Before a call: what it will overwrite, if it is the first or a witness is due."""
        if not self.is_curious.cell_contents:
            return None
        self.is_curious.cell_contents = False
        return self.copies(args, kwargs, MAX_KEPT_BYTES)

    def __call__(self, flags: int, /, *args: Any, **kwargs: Any) -> bool:
        """For the native entry, which cannot take back writes. It has seen no error filter."""
        must_rerun = self.warn(flags, args, kwargs)
        if must_rerun and self._written:  # another thread has added one since
            for notice in self._guess(flags, args, kwargs):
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
        key = flags, *filters.in_force()
        if (precedent := self._precedents.get(key)) is None:
            if len(self._precedents) >= _MAX_PRECEDENTS:
                self._precedents.clear()
            precedent = self._precedents[key] = _Precedent()
        if precedent.trust > 0:
            precedent.trust -= 1
            notices = precedent.notices
        else:
            notices = self._inquire(flags, precedent, args, kwargs, originals)
        for notice in notices or ():
            notice.give()
        return notices is None

    def _inquire(
        self,
        flags: int,
        precedent: _Precedent,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        copies: Copies | None,
    ) -> list[Notice] | None:
        """The call's warnings; None if one of them may be an exception."""
        start = time.perf_counter()
        is_small = self._can_witness and self._fits(args, kwargs)
        is_overwritten = is_small and self._reads_what_it_writes
        if copies is None and is_small and not is_overwritten:
            copies = self.copies(args, kwargs)
        if copies is None or not is_small:
            if precedent.may_raise:
                return None
            later = self.copies(args, kwargs, MAX_KEPT_BYTES) if is_overwritten else None
            if precedent.notices is None:
                precedent.notices = self._guess(flags, args, kwargs, later)
            self.is_curious.cell_contents = later is not None
            precedent.trust = EAGER_CALLS if later is None else 0
            return precedent.notices

        heard = self._listen(args, kwargs, copies, to_the_end=precedent.may_raise)
        if precedent.may_raise and (heard.raises or not heard.is_whole):
            return None
        notices = [notice for notice in heard.notices if notice.flag & flags]
        if not heard.is_whole:
            notices += self._guess(flags & ~heard.flags, args, kwargs)
        precedent.learn(notices, time.perf_counter() - start)
        self.is_curious.cell_contents = is_overwritten and not precedent.trust
        return notices

    def _listen(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], copies: Copies, to_the_end: bool
    ) -> Testimony:
        from accel.serving import witness

        given = [copies.get(k, value) for k, value in enumerate((*args, *kwargs.values()))]
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        has_loops = any(isinstance(s, For | While) for s in self._statements)
        limit = MAX_LOOP_SECONDS if has_loops and not to_the_end else None
        return witness.listen(partial(self._function, *given[: len(args)], **named), limit)

    def _guess(
        self,
        flags: int,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        later: Copies | None = None,
    ) -> list[Notice]:
        """Leaves out what something silent may have caused, unless NumPy also warns of that when
        it starts from what the call has written.
        """
        from accel.serving.suspects import likeliest

        # Constants fold only if that raises no flag.
        values = self._in_call(self._trace.silent, args, kwargs)
        if not all(isinstance(value, Const) for value in values):
            again = 0
            if later and not self._own_words:  # which a witness would give by itself
                again = self._listen(args, kwargs, later, to_the_end=False).flags
            flags &= again | FLAG_BITS["divide"]  # for that one Python raises
        trace = self._trace
        return likeliest(self._function, trace.program, flags, self._own_words, set(trace.silent))

    def _fits(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether NumPy's temporaries are small. Fusion may be what lets this call run at all."""
        funcs = [s.func for s in self._statements if isinstance(s, Allocate) and s.func.ndim]
        extents = iter(self._in_call([n for f in funcs for n in f.extents], args, kwargs))
        for func in funcs:
            shape = [next(extents) for _ in func.extents]
            count = math.prod(int(n.value) for n in shape if isinstance(n, Const))
            if count * func.dtype.itemsize > MAX_WITNESS_BYTES:
                return False
        return True

    def _in_call(
        self, exprs: Sequence[Expr], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> list[Expr]:
        """With this call's values for the parameters."""
        program, binding = self._trace.program, replay.bind(self._trace.guards, args, kwargs)
        pairs = zip(program.parameters, binding.parameters(program), strict=True) if binding else ()
        return list(map(substituter({sym: const(n, sym.dtype) for sym, n in pairs}), exprs))

    def copies(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], most: int = MAX_WITNESS_BYTES
    ) -> Copies | None:
        """Of the arguments that the call writes, as they are now."""
        given = (*args, *kwargs.values())
        arrays = {k: given[k] for k in self._places if isinstance(given[k], np.ndarray)}
        if sum(array.nbytes for array in arrays.values()) > most:
            return None
        generators = {k: given[k] for k in self._places if k not in arrays}
        return {k: array.copy("K") for k, array in arrays.items()} | deepcopy(generators)

    @cached_property
    def _own_words(self) -> list[str]:
        """The warnings, such as "Mean of empty slice", that `np.errstate` has no say in."""
        tests = (g.test for g in self._trace.guards.checks if isinstance(g, Holds))
        asked = (test for test in tests if isinstance(test, filters.Raises))
        return [t.message for t in asked if t.kind is None and t.category is RuntimeWarning]

    @cached_property
    def _statements(self) -> list[Statement]:
        return list(statements_in(self._trace.program.body))

    @cached_property
    def _reads_what_it_writes(self) -> bool:
        written = {guard.func for guard in self._written}
        return any(not written.isdisjoint(_read_by(s)) for s in self._statements)


def _path_to(source: Source) -> list[Source]:
    """The source, and if it is the state of a random generator, the objects that hold that."""
    if not (isinstance(source, Viewed) and isinstance(source.view, Words)):
        return [source]
    owner = source.base
    if isinstance(owner, Attribute) and owner.name == "_bit_generator":
        return [source, owner, owner.base]
    return [source, owner]


def _read_by(statement: Statement) -> list[Func]:
    found = [func for e in exprs_of(statement) for func in e.funcs]
    if isinstance(statement, Realize):
        return found + [d.func for d in statement.definitions if d.combine]
    named = [] if isinstance(statement, Exit) else operands_of(statement)
    return found + [func for func in named if isinstance(func, Func)]
