"""Runs a case in NumPy and at each stage of the compiler, and reports the first disagreement."""

import contextlib
import faulthandler
import gc
import io
import multiprocessing
import re
import traceback
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from accel import FallbackWarning
from accel.measuring.memory import resident_peak
from tests.fuzz.case import load
from tests.fuzz.inputs import fenced, make_arguments
from tests.fuzz.stages import STAGES, Declined
from tests.support.oracle import assert_same

# Operands of mixed memory order leave the order of a result open; these can lead to them.
_MIXES_ORDERS = re.compile(r"\.T\b|transpose|swapaxes|broadcast_to|%|astype\(np\.int|None|mask")
_SCRATCH_CAP = 256 * 2**20
_HANG_SECONDS = 60


@dataclass(frozen=True)
class Failure:
    stage: str
    kind: str  # stays the same while the case is reduced
    detail: str


@dataclass
class Verdict:
    failure: Failure | None = None
    declined: list[str] = field(default_factory=list)  # why calls were left to Python
    ran_compiled: bool = False  # whether the kernel served a call without Python's help


@dataclass
class Outcome:
    arguments: dict[str, Any]
    result: tuple[Any, ...] = ()
    error: Exception | None = None
    printed: str = ""
    warned: frozenset[str] = frozenset()
    peak: int = 0  # bytes


def check(case, stages=tuple(STAGES)):
    verdict, function = Verdict(), load(case.source)["f"]
    wanted = [_run(function, case, arguments) for arguments in _arguments(case)]
    if any(isinstance(want.error, NameError) for want in wanted):
        return verdict  # the reducer has removed too much
    for stage in stages:
        staged = STAGES[stage](function, case)
        for end in ("low", "high") if stage == "kernel" else ("low",):  # cold, and then warm
            calls = _fenced_arguments(case, wanted, end) if case.fenced else _arguments(case)
            # All run before any is compared, since a later call must leave earlier results alone.
            outcomes = [_run(staged, case, arguments) for arguments in calls]
            for sizes, want, got in zip(case.sizes, wanted, outcomes, strict=True):
                if isinstance(got.error, Declined):
                    if want.error is None and stage == stages[0]:
                        verdict.declined.append(str(got.error))
                elif problem := _problem(case, stage, want, got):
                    verdict.failure = Failure(stage, problem[0], f"with {sizes}: {problem[1]}")
                    return verdict
        if stage == "kernel":
            counts = staged.cache_info()
            verdict.ran_compiled = counts.hits + counts.misses > counts.fallbacks
    return verdict


def check_apart(checks):
    """Verdicts on pairs of a case and its stages.

    They come from a forked child, so that a crash or a hang is one more kind of failure.
    """

    def work():
        gc.disable()  # the child is short-lived
        faulthandler.disable()  # the verdict tells of a crash
        for case, stages in checks:
            writer.send(check(case, stages))

    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child, verdicts = context.Process(target=work), []
    child.start()
    writer.close()
    try:
        while len(verdicts) < len(checks):
            stages = checks[len(verdicts)][1]
            if not reader.poll(_HANG_SECONDS):
                verdicts.append(Verdict(Failure(stages[-1], "hang", f"over {_HANG_SECONDS} s")))
                break
            verdicts.append(reader.recv())
    except EOFError:
        child.join()
        verdicts.append(Verdict(Failure(stages[-1], "crash", f"exit status {child.exitcode}")))
    child.kill()
    child.join()
    rest = checks[len(verdicts) :]
    return verdicts + (check_apart(rest) if rest else [])


def describe(seed, case, failure):
    lines = [f"=== seed {seed}, {failure.stage}: {failure.kind}", case.source.rstrip()]
    lines += [f"# {spec}" for spec in case.inputs]
    lines += [f"# calls {case.sizes}, guard {case.guard}, forced {case.forced}"]
    lines += [f"# warnings: {case.warnings}, fenced: {case.fenced}", failure.detail]
    return "\n".join(lines) + "\n"


def _arguments(case):
    return [make_arguments(case.inputs, sizes, k, case.guard) for k, sizes in enumerate(case.sizes)]


def _fenced_arguments(case, wanted, end):
    for arguments, want in zip(_arguments(case), wanted, strict=True):
        before, after = arguments[case.fenced], want.arguments[case.fenced]
        yield arguments | {case.fenced: fenced(before, before != after, end)}


def _run(function, case, arguments):
    outcome = Outcome(arguments)

    def call():
        try:
            outcome.result = function(*arguments.values())
        except Exception as error:
            outcome.error = error

    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        warnings.simplefilter("always")
        warnings.simplefilter(case.warnings, RuntimeWarning)
        if case.weighed:
            outcome.peak = resident_peak(call) or 0
        else:
            call()
    outcome.printed = printed.getvalue()
    texts = [f"{w.category.__name__}: {w.message}" for w in caught if not _tells_of_a_limit(w)]
    outcome.warned = frozenset(texts)
    return outcome


def _tells_of_a_limit(warning):
    return warning.category is FallbackWarning and "limit:" in str(warning.message)


def _problem(case, stage, want, got):
    if got.error is not None and type(got.error) is not type(want.error):
        last = traceback.extract_tb(got.error.__traceback__)[-1]
        trace = "".join(traceback.format_exception(got.error, limit=-6))
        return f"{type(got.error).__name__} in {last.name}", f"expected {want.error!r}\n{trace}"
    if want.error is not None and got.error is None:
        return f"no {type(want.error).__name__}", f"expected {want.error!r}"
    try:
        assert_same(want.result, got.result, exact=True)
        assert_same(want.arguments, got.arguments, exact=True, at="arguments")
    except AssertionError as error:
        first_line = str(error).splitlines()[0]
        return "values" if "values differ" in first_line else "types or numbers", first_line
    aspects = {"sharing": _sharing, "output": lambda outcome: outcome.printed}
    aspects |= {"order": _orders} if _has_one_order(case) else {}
    for kind, observe in aspects.items():
        if (found := observe(got)) != (expected := observe(want)):
            return kind, f"{found}, expected {expected}"
    # Values that are not needed may go uncomputed, so only a warning too many is a fault.
    spurious = got.warned - want.warned
    if stage != "kernel":  # there a flag does not name its operation
        kinds = {text.partition(" encountered")[0] for text in want.warned}
        spurious = {text for text in spurious if text.partition(" encountered")[0] not in kinds}
    if want.error is None and spurious:
        kind = min(spurious).partition(" encountered")[0][:70]
        return kind, f"it warns of {sorted(spurious)}, and NumPy of {sorted(want.warned)}"
    written = sum(getattr(value, "nbytes", 0) for value in want.arguments.values())  # at most
    if got.peak > want.peak + written + _SCRATCH_CAP:
        return "memory", f"a peak of {got.peak >> 20} MiB, and NumPy's is {want.peak >> 20}"
    return None


def _objects(values, path=""):
    """The arrays, lists and objects among the values, by place. Of a long list, the ends."""
    for k, value in enumerate(values):
        if path and type(values) is list and 3 <= k < len(values) - 3:
            continue
        if has_fields := hasattr(value, "__dict__") and not isinstance(value, np.ndarray):
            yield from _objects(vars(value).values(), f"{path}[{k}]") if len(path) < 9 else ()
        if has_fields or isinstance(value, np.ndarray | list):
            yield f"{path}[{k}]", value
        if isinstance(value, list | tuple):
            yield from _objects(value, f"{path}[{k}]")


def _sharing(outcome):
    """For each of those in the call: whether it can be written, what it is or overlaps."""
    given = [(f"argument{at}", b) for at, b in _objects(outcome.arguments.values())]
    others = [*_objects(outcome.result), *given]
    return [
        (
            at,
            not isinstance(a, np.ndarray) or a.flags.writeable,
            [("is" if a is b else "overlaps", to) for to, b in others[k + 1 :] if _share(a, b)],
        )
        for k, (at, a) in enumerate(others)
    ]


def _share(a, b):
    are_arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return a is b or (are_arrays and np.shares_memory(a, b))


def _has_one_order(case):
    plain = all(spec.layout == "C" and spec.alias != "a.T" for spec in case.inputs)
    return plain and not _MIXES_ORDERS.search(case.source)


def _orders(outcome):
    arrays = [a for _, a in _objects(outcome.result) if isinstance(a, np.ndarray)]
    return [(a.flags.c_contiguous, a.flags.f_contiguous) for a in arrays]
