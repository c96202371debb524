"""Runs a case in NumPy and at each stage of the compiler, and reports the first disagreement."""

import re
import traceback
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tests.fuzz.case import load
from tests.fuzz.inputs import make_arguments
from tests.fuzz.stages import STAGES, Declined
from tests.support import assert_same

# Operands of mixed memory order leave the order of a result open; these can lead to them.
_MIXES_ORDERS = re.compile(r"\.T\b|transpose|swapaxes|broadcast_to|%|astype\(np\.int|None|mask")


@dataclass(frozen=True)
class Failure:
    stage: str
    kind: str  # stays the same while the case is reduced
    detail: str


@dataclass
class Verdict:
    failure: Failure | None = None
    declined: list[str] = field(default_factory=list)  # why the tracer left calls to Python


@dataclass
class Outcome:
    arguments: list[Any]
    result: tuple[Any, ...] = ()
    error: Exception | None = None
    warned: frozenset[str] = frozenset()


def check(case, stages=tuple(STAGES)):
    verdict, function = Verdict(), load(case.source)["f"]
    calls = list(enumerate(case.sizes))
    wanted = [_run(function, case, *call) for call in calls]
    if any(isinstance(want.error, NameError) for want in wanted):
        return verdict  # the reducer has removed too much
    for stage in stages:
        staged = STAGES[stage](function, case)
        rounds = 2 if stage == "kernel" else 1  # a repeated call takes the native entry
        for call, want in list(zip(calls, wanted, strict=True)) * rounds:
            got = _run(staged, case, *call)
            # A kernel raises NotImplementedError where it is too late to hand over to NumPy.
            if isinstance(got.error, Declined | NotImplementedError):
                if want.error is None and stage == stages[0]:
                    verdict.declined.append(str(got.error))
            elif problem := _problem(case, want, got):
                verdict.failure = Failure(stage, problem[0], f"with {call[1]}: {problem[1]}")
                return verdict
    return verdict


def describe(seed, case, failure):
    lines = [f"=== seed {seed}, {failure.stage}: {failure.kind}", case.source.rstrip()]
    lines += [f"# {spec}" for spec in case.inputs]
    lines += [f"# calls {case.sizes}, guard {case.guard}, forced {case.forced}", failure.detail]
    return "\n".join(lines) + "\n"


def _run(function, case, seed, sizes):
    outcome = Outcome(list(make_arguments(case.inputs, sizes, seed, case.guard).values()))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome.result = function(*outcome.arguments)
        except Exception as error:
            outcome.error = error
    texts = [f"{w.category.__name__}: {w.message}" for w in caught]
    outcome.warned = frozenset(text.partition(" encountered")[0] for text in texts)
    return outcome


def _problem(case, want, got):
    if got.error is not None and type(got.error) is not type(want.error):
        last = traceback.extract_tb(got.error.__traceback__)[-1]
        trace = "".join(traceback.format_exception(got.error, limit=-6))
        return f"{type(got.error).__name__} in {last.name}", f"expected {want.error!r}\n{trace}"
    if want.error is not None and got.error is None:
        return "no exception", f"expected {want.error!r}"
    try:
        assert_same(want.result, got.result, exact=True)
        assert_same(want.arguments, got.arguments, exact=True, at="arguments")
    except AssertionError as error:
        return "values" if "values differ" in str(error) else "types", str(error).splitlines()[0]
    aspects = (
        {"sharing": _sharing, "order": _orders} if _has_one_order(case) else {"sharing": _sharing}
    )
    for kind, observe in aspects.items():
        if (found := observe(got)) != (expected := observe(want)):
            return kind, f"{found}, expected {expected}"
    # Values that are not needed may go uncomputed, so only a warning too many is a fault.
    if want.error is None and (spurious := got.warned - want.warned):
        return min(spurious)[:60], f"NumPy does not warn of {sorted(spurious)}"
    return None


def _arrays(values):
    return [(k, value) for k, value in enumerate(values) if isinstance(value, np.ndarray)]


def _sharing(outcome):
    """For each resulting array: whether it can be written, and what it is or overlaps."""
    others = _arrays([*outcome.result, *outcome.arguments])
    return [
        (a.flags.writeable, [(k, a is b) for k, b in others if a is b or np.shares_memory(a, b)])
        for _, a in _arrays(outcome.result)
    ]


def _has_one_order(case):
    plain = all(spec.layout == "C" and spec.alias != "a.T" for spec in case.inputs)
    return plain and not _MIXES_ORDERS.search(case.source)


def _orders(outcome):
    return [(a.flags.c_contiguous, a.flags.f_contiguous) for _, a in _arrays(outcome.result)]
