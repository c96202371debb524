"""Finding out how a kernel would serve a call."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from accel import config, interop
from accel.config import Options
from accel.explain import words
from accel.explain.explanation import Explanation
from accel.explain.groups import Schedule, read_schedule
from accel.explain.plan import Plan
from accel.explain.report import Report, Stay
from accel.explain.source import Source, Spot, is_users
from accel.language.pinning import with_pins
from accel.serving import lone
from accel.serving.budget import may_be_left_to_numpy
from accel.serving.float_errors import watched_flags
from accel.serving.recompiles import mismatch, why_recompiled
from accel.serving.variants import (
    ON_THE_WRONG_DEVICE,
    Delegated,
    Variant,
    compiler_failure,
    similar_calls,
)
from lower.cpu.host import host_target
from lower.errors import LayoutError, LimitError, NoCudaLowering
from tracer import python as walker
from tracer.regions import Break, Splitter
from tracer.traces import replay
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.trace import History

if TYPE_CHECKING:
    from accel.serving.dispatch import Dispatcher, Region
    from accel.serving.regions import Regions

_STRICT = "raises FallbackError, since it is strict"
_LEFT_TO_DASK = "runs undecorated on the Dask arrays"


class Decorated(Protocol):
    """What is read of a Kernel."""

    __qualname__: str
    __wrapped__: Any
    __accel_function__: Any
    options: config.Options
    _state: Dispatcher | None


def explain(kernel: Decorated, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Explanation:
    if watched_flags() is None:
        reason = "np.errstate asks for more than warnings, which only NumPy can give"
        return _not_compiled(kernel, reason, Why.ERRSTATE, "runs in NumPy")
    function, known = kernel.__accel_function__, kernel._state.variants if kernel._state else ()
    serving = next((v for v in known if mismatch(function, v, args, kwargs) is None), None)
    is_lone = isinstance(serving, Delegated) and serving.why is Why.LONE
    if isinstance(serving, Delegated) and serving.failure and not is_lone:
        return _not_compiled(kernel, serving.failure, serving.why)
    try:
        plan, remarks = _plan(kernel, serving, args, kwargs)
        if interop.has_dask_arrays(plan.trace.guards):
            return _explain_on_dask(kernel, plan, args, kwargs)
        if not serving and may_be_left_to_numpy(plan.trace, kernel.options):
            is_lone = not lone.where_it_gains(plan.trace)
        if plan.on_gpu and kernel.options.device == "cpu":
            return _not_compiled(kernel, ON_THE_WRONG_DEVICE, Why.DEVICE)
        plan.conditions, plan.lowered  # noqa: B018 - so that what they raise is reported
        if not plan.on_gpu:
            plan.llvm()
    except Unsupported as refusal:
        return _explain_refusal(kernel, refusal, args, kwargs)
    except NoCudaLowering as error:
        return _not_compiled(kernel, f"it cannot run on the GPU: {error}", Why.DEVICE)
    except LimitError as error:
        return _not_compiled(kernel, f"limit: {error}", Why.LIMIT)
    except Exception as error:
        if isinstance(error, LayoutError) and kernel.options.schedule:
            return _not_compiled(kernel, str(error), Why.PIN, "raises LayoutError")
        return _not_compiled(kernel, compiler_failure(error), Why.FAULT)
    source, target = _source_of(kernel), host_target()
    machine = "a GPU" if plan.on_gpu else f"{target.cpu} with {target.vector_bits}-bit vectors"
    report = Report(
        f"{kernel.__qualname__} is compiled whole, for {machine}",
        source,
        remarks,
        schedules=[read_schedule(plan, source, words.labels())],
        conditions=plan.conditions,
    )
    if is_lone:
        headline = f"{kernel.__qualname__} runs in NumPy; with strict=True it would be as below"
        report = replace(report, headline=headline, stays=[Stay(lone.REASON, Why.LONE)])
    return Explanation(report, [plan], lone.REASON if is_lone else None)


def _plan(
    kernel: Decorated, serving: Variant | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Plan, list[str]]:
    """The code that would serve the call. A new trace might be specialised differently."""
    function, state = kernel.__accel_function__, kernel._state
    variants = state.variants if state else ()
    remarks = []
    if serving and not isinstance(serving, Delegated):
        trace = serving.trace
    else:
        history = state.history.copy() if state else History()
        trace = walker.trace(function, args, kwargs, history, interop.recognise)
        if kernel.options.schedule:
            trace = with_pins(trace, kernel.options.schedule)
        if variants and not serving:
            reason = why_recompiled(function, variants, args, kwargs)
            remarks.append(f"The code of earlier calls does not serve this one: {reason}")
    binding = replay.bind(trace.guards, args, kwargs)
    parameters = binding.parameters(trace.program) if binding else trace.example
    return Plan(kernel.__qualname__, function, trace, kernel.options, parameters), remarks


def _source_of(kernel: Decorated) -> Source:
    """A partial, a bound method or a callable object is at home where its function is."""
    inner: Any = kernel.__wrapped__
    inner = getattr(inner, "func", inner)
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    return Source(code.co_filename if code else "")


def _not_compiled(
    kernel: Decorated, reason: str, why: Why, verdict: str = "is not compiled"
) -> Explanation:
    report = Report(
        f"{kernel.__qualname__} {verdict}", _source_of(kernel), stays=[Stay(reason, why)]
    )
    return Explanation(report, reason=reason)


def _explain_refusal(
    kernel: Decorated, refusal: Unsupported, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Explanation:
    name, source, function = kernel.__qualname__, _source_of(kernel), kernel.__accel_function__
    code, first = function.__code__, _stay_of(refusal)
    named = dict(zip(code.co_varnames[: code.co_argcount], args, strict=False)) | kwargs
    subclasses = [
        Stay(f"{parameter} is a {type(value).__name__}, a subclass of ndarray", Why.SUBCLASS)
        for parameter, value in named.items()
        if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap)
    ]
    regions = kernel._state and kernel._state.regions
    given = similar_calls(args, kwargs)  # the trace may have ended before it read them
    on_dask = any(map(interop.has_dask_arrays, filter(None, (refusal.guards, given))))
    remarks: list[str] = []
    if refusal.raises and not on_dask:
        verdict = "runs in NumPy, which raises an exception"
        if code.co_varnames[:1] in (("self",), ("cls",)):
            remarks.append(
                f"To explain a method, pass {code.co_varnames[0]} as its first argument."
            )
    elif kernel.options.strict:
        verdict = _STRICT
    elif refusal.why is Why.LIMIT:
        verdict = "is not compiled"
    elif on_dask:
        verdict = _LEFT_TO_DASK
    elif regions:
        tallied = regions.tallied()
        runs = {Spot(b.file, b.line): tally.runs for b, tally in tallied if tally}
        stays = _stays(first, [b for b, _ in tallied])
        stays = [replace(s, runs=runs.get(s.spot or Spot("", 0), 0)) for s in stays]
        stays = [*subclasses, *sorted(stays, key=lambda stay: -stay.runs)]
        return _explain_regions(kernel, regions, stays, refusal.reason)
    else:
        stays = [*subclasses, *_stays(first, _evident_breaks(function, refusal, args, kwargs))]
        remarks.append("Its regions are found as it runs: call it once, then explain it again.")
        report = Report(f"{name} is not compiled whole", source, remarks, stays, is_split=True)
        return Explanation(report, reason=refusal.reason)
    report = Report(f"{name} {verdict}", source, remarks, [*subclasses, first])
    return Explanation(report, reason=refusal.reason)


def _explain_on_dask(
    kernel: Decorated, plan: Plan, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Explanation:
    from accel.dask import NotChunkable
    from accel.dask.calls import OnDask
    from accel.explain import on_dask

    name, source, function = kernel.__qualname__, _source_of(kernel), kernel.__accel_function__
    binding = replay.bind(plan.trace.guards, args, kwargs)
    assert binding is not None
    try:
        _, sweeps = OnDask(function, plan.trace, kernel.options, config.debug).build(binding)
    except NotChunkable as refusal:
        verdict = _STRICT if kernel.options.strict else _LEFT_TO_DASK
        stay = Stay(refusal.reason, None, Spot(*refusal.place(function)))
        return Explanation(Report(f"{name} {verdict}", source, (), [stay]), reason=refusal.reason)
    headline = f"{name} returns Dask arrays, with one compiled task for each chunk and pass"
    report = Report(headline, source, list(on_dask.describe(sweeps)), conditions=plan.conditions)
    return Explanation(report, on_dask.plans_of(plan, sweeps))


def _explain_regions(
    kernel: Decorated, regions: Regions, stays: list[Stay], reason: str
) -> Explanation:
    name, source, labels = kernel.__qualname__, _source_of(kernel), words.labels()
    plans = _region_plans(regions, kernel.options)
    schedules = [read_schedule(plan, source, labels) for plan in plans]
    parts = f"{words.count(len(plans), 'compiled region')}, with Python around"
    report = Report(
        f"{name} is split into {parts}" if plans else f"{name} runs in NumPy",
        source,
        _remarks_on_regions(kernel, regions, stays, bool(plans)),
        stays,
        schedules,
        list(map(_region_conditions, plans, schedules)),
        is_split=True,
    )
    return Explanation(report, plans, reason)


def _remarks_on_regions(
    kernel: Decorated, regions: Regions, stays: list[Stay], has_code: bool
) -> list[str]:
    if kernel._state and kernel._state.warned:
        return [f"A part of {message}" for message in dict.fromkeys(kernel._state.warned)]
    if has_code:
        return []
    if regions.splitter.cannot_split:
        return ["It cannot be split, since it yields, has no source or looks at its own frame."]
    if any(stay.why in (Why.SUBCLASS, Why.DTYPE) for stay in stays):
        return ["All that is computed from such an array stays in NumPy."]
    return [
        "What has run between its breaks is single operations, which have nothing to fuse with."
    ]


def _stay_of(refusal: Unsupported) -> Stay:
    frames = [(function.__code__, node) for function, node in refusal.frames]
    spots = [Spot(c.co_filename, getattr(node, "lineno", c.co_firstlineno)) for c, node in frames]
    own = [spot for spot in spots if is_users(spot.file)]
    why = None if refusal.raises else refusal.why
    return Stay(refusal.reason, why, own[-1] if own else None, own[:-1])


def _evident_breaks(
    function: FunctionType, refusal: Unsupported, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterable[Break]:
    """Those that the syntax gives away, to a splitter whose work is never run."""
    splitter = Splitter(lambda region, advise: region, lambda error: None)
    splitter.split(function, refusal, args, kwargs)
    return splitter.breaks.found


def _stays(first: Stay, breaks: Iterable[Break]) -> list[Stay]:
    found = [
        Stay(words.plain(b.reason), b.why, Spot(b.file, b.line)) for b in breaks if is_users(b.file)
    ]
    others = [stay for stay in found if (stay.reason, stay.spot) != (first.reason, first.spot)]
    return sorted([first, *others], key=lambda stay: stay.spot or Spot("", 0))


def _region_conditions(plan: Plan, schedule: Schedule) -> str:
    owners = words.some((group.label for group in schedule.groups), 4) or plan.title
    return words.plain(f"for {owners}: {'; '.join(plan.conditions)}")


def _region_plans(regions: Regions, options: Options) -> list[Plan]:
    """The latest code of each region."""
    plans = []
    for part in sorted(regions.splitter.parts, key=lambda part: (part.file, part.first_line)):
        state = cast("Region", part.kernel).dispatcher
        title = f"{part.function}, lines {part.first_line} to {part.last_line}"
        for trace in [v.trace for v in state.variants if not isinstance(v, Delegated)][-1:]:
            plans.append(Plan(title, state.function, trace, options, trace.example))
    return plans
