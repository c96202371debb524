"""Traces and refusals on disk, so that a later process only has to test their guards.

One is used only where tracing would give the same again, since other code may round differently.
That takes more than its guards: the History must be the same, and so must the answer to each
question that the tracer asked about the call's numbers.
"""

from __future__ import annotations

import ast
import marshal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from types import CellType, FunctionType
from typing import Any, TypeAlias

import numpy as np

from accel import config
from accel.caching import disk_cache
from accel.caching.compiler import Compiler
from accel.caching.encoding import Decoder, Encoder, Mismatch
from accel.caching.identities import Identities, NotStorable
from tracer.traces import filters, replay
from tracer.traces.effort import FREE_TRACING, Meter
from tracer.traces.guards import Guards
from tracer.traces.outlines import outline
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.trace import Answers, History, Trace

Outcome: TypeAlias = Trace | Unsupported

MOST_RECORDS = 8  # in one entry, the latest first
_PASSING = (Why.FIRST_IMPORT, Why.NO_SOURCE)  # no guard tells whether they still apply


class StoredTraces:
    """Those of one function. After `recall` has failed for a call, `keep` what tracing it gave."""

    def __init__(self, function: FunctionType, history: History, compiler: Compiler) -> None:
        self._function, self._history, self._compiler = function, history, compiler
        options = compiler.options
        self._is_used = options.cache and not options.schedule and options.device != "cuda"
        self._lineage = ""  # a digest of the records that have made the History what it is
        self._accounted = history.copy()  # as those left it
        self._key: str | None = None  # of the call that is being traced
        self._meter = Meter()  # likewise

    def recall(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], meter: Meter
    ) -> Outcome | None:
        """The meter is left as tracing would leave it."""
        self._key, self._meter = None, meter
        if not self._is_used or any(self._history.since(self._accounted)):
            return None
        try:
            key = self._key_of(args, kwargs)
        except NotStorable:
            return None
        for text in _records(key):
            try:
                return self._read(text, args, kwargs)
            except (Mismatch, NotStorable, LookupError, ImportError):
                continue
        self._key = key
        return None

    def keep(
        self, outcome: Outcome, args: Sequence[Any], kwargs: Mapping[str, Any], has_code: bool
    ) -> None:
        key, self._key = self._key, None
        if key is None:
            return
        try:
            text = self._write(outcome, args, kwargs, has_code)
        except (NotStorable, RecursionError) as error:
            config.debug(f"{self._function.__qualname__}: its trace is not stored: {error}")
            return
        others = [other for other in _records(key) if other != text]
        disk_cache.store(key, [text, *others][:MOST_RECORDS])
        self._account_for(text)

    def _key_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        kinds = [
            f"{value.dtype.char}{value.ndim}" if type(value) is np.ndarray else ""
            for value in (*args, *kwargs.values())
        ]
        settings = self._compiler.options.fastmath, filters.may_raise(), sys.flags.optimize
        call = ascii((kinds, [*kwargs], settings))
        return disk_cache.key("trace", Identities().meet(self._function), call, self._lineage)

    def _account_for(self, text: bytes) -> None:
        if any(self._history.since(self._accounted)):
            self._lineage = blake2b(self._lineage.encode() + text).hexdigest()
            self._accounted = self._history.copy()

    def _write(
        self, outcome: Outcome, args: Sequence[Any], kwargs: Mapping[str, Any], has_code: bool
    ) -> bytes:
        binding = outcome.guards and replay.bind(outcome.guards, args, kwargs)
        if not (binding and outcome.guards):
            raise NotStorable("no guards cover the call")
        encoder = Encoder(self._function)
        checks = tuple(outcome.guards.checks)
        for guard in checks:
            encoder.guard(guard)
        record: dict[str, Any] = {"checks": encoder.value(checks)}
        record["meter"] = self._meter.effort, float(self._meter.most_work), self._meter.calls
        record["outline"], record["numbers"] = outline(binding.arrays), _numbers(binding)
        if isinstance(outcome, Trace):
            if outcome.dialect:
                raise NotStorable("its arrays are not NumPy's")
            parts: object = replace(outcome, example=(), answers=None)
            record["code"] = self._compiler.identity(outcome.program) if has_code else None
        elif outcome.raises or outcome.why in _PASSING or not outcome.frames:
            raise NotStorable("it need not end so another time")
        else:
            parts = outcome.reason, outcome.why, _places(outcome), outcome.verdicts
        record["outcome"] = encoder.value((parts, self._history.since(self._accounted)))
        record["answers"] = encoder.value(outcome.answers)  # last, since it is seldom read
        record["syms"], record["rows"] = encoder.finish()
        return disk_cache.as_bytes(record)

    def _read(self, text: bytes, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
        record, binding = marshal.loads(text), replay.Binding(args, kwargs)
        decoder = Decoder(self._function, binding, record["syms"], record["rows"])
        guards = Guards(len(args), tuple(kwargs), decoder.value(record["checks"]))
        if outline(binding.arrays) != record["outline"]:
            raise Mismatch
        effort, work, calls = record["meter"]
        is_same_call = _numbers(binding) == record["numbers"]
        if effort > FREE_TRACING and not (is_same_call and calls == self._meter.calls):
            raise Mismatch  # whether tracing would get to the end depends on those
        if not is_same_call:
            _check_answers(decoder.value(record["answers"]), binding)
        parts, changes = decoder.value(record["outcome"])
        outcome: Outcome
        if isinstance(parts, Trace):
            outcome = replace(parts, example=tuple(binding.parameters(parts.program)))
            name = self._function.__qualname__
            if record["code"] and not self._compiler.adopt(parts.program, record["code"], name):
                raise Mismatch
        else:
            outcome = Unsupported(*parts[:2])
            outcome.guards, outcome.frames = guards, _frames(self._function, parts[2])
            outcome.verdicts = parts[3]
        config.debug(f"{self._function.__qualname__}: its trace is from the disk cache")
        self._meter.effort, self._meter.most_work = effort, work
        self._history.add(changes)
        self._account_for(text)
        return outcome


def _records(key: str) -> list[bytes]:
    return disk_cache.load(key) or []


def _numbers(binding: replay.Binding) -> bytes:
    return b"".join([number.tobytes() for number in binding.numbers.values()])


def _check_answers(answers: Answers | None, binding: replay.Binding) -> None:
    from tracer.building.knowledge import Knowledge

    call = Knowledge.of_call(binding.numbers)
    if answers is None or not all(call.hint(e) == answer for e, answer in answers):
        raise Mismatch


def _places(refusal: Unsupported) -> tuple[object, ...]:
    """Splitting needs the very node in the outermost function. Of the others, a line will do."""
    from tracer.syntax.trees import position_of

    (function, node), *inner = refusal.frames
    position = position_of(node)
    alike = _nodes_at(function, position)
    lines = [(f.__code__, f.__globals__, getattr(n, "lineno", None)) for f, n in inner]
    if node not in alike:
        raise NotStorable("it broke at a node that is not in the function")
    return position, alike.index(node), *lines


def _frames(function: FunctionType, places: Any) -> list[tuple[FunctionType, ast.AST]]:
    position, rank, *lines = places
    frames = [(function, _nodes_at(function, position)[rank])]
    for code, names, line in lines:
        stand_in = FunctionType(code, names, closure=tuple(CellType() for _ in code.co_freevars))
        frames.append((stand_in, ast.Pass(lineno=line or code.co_firstlineno)))
    return frames


def _nodes_at(function: FunctionType, position: tuple[object, ...]) -> list[ast.AST]:
    from tracer.syntax.trees import position_of, tree_of

    nodes = ast.walk(tree) if (tree := tree_of(function)) else ()
    return [n for n in nodes if type(n).__name__ == position[0] and position_of(n) == position]
