"""The ways to run a function. Each takes it further through the compiler than the one before."""

import functools
import math
import warnings
from unittest import mock

from accel import kernel
from lower import context
from tests.fuzz import forcing
from tests.support.machines import kernels_are_cold, load
from tracer.ir import interpreter
from tracer.ir.program import MISS, RERUN
from tracer.ir.verifier import verify
from tracer.python import trace
from tracer.traces import replay
from tracer.traces.refusals import Unsupported
from tracer.traces.trace import History

_WARNINGS = {1: "divide by zero", 2: "overflow", 8: "invalid value"}  # by floating-point flag


class Declined(Exception):
    """The tracer or the program left this call to Python."""


def _through(prepare):
    """A stage that runs each traced program with `prepare(program, case)`.

    As in a kernel, a later call uses an earlier trace if the guards and requirements allow it.
    """

    def stage(function, case):
        history, variants = History(), []

        def attempt(traced, run, args):
            binding, program = replay.bind(traced.guards, args, {}), traced.program
            if binding is None:
                return MISS
            code, values = run(binding.inputs(program), binding.parameters(program))
            if code == RERUN:
                raise Declined("the program asked for a rerun")
            return MISS if code == MISS else replay.build(traced.results[code], values, binding)

        def call(*args):
            for variant in variants:
                if (result := attempt(*variant, args)) is not MISS:
                    return result
            try:
                traced = trace(function, args, {}, history)
            except Unsupported as refusal:
                raise Declined(refusal.reason) from None
            verify(traced.program)
            variants.append((traced, prepare(traced.program, case)))
            result = attempt(*variants[-1], args)
            assert result is not MISS, "a trace does not accept the call that it came from"
            return result

        return call

    return stage


def _interpreted(program, case):
    return functools.partial(interpreter.run, program)


def _scheduled(program, case):
    # The interpreter is slow on thousands of tiny tiles.
    elements = max(math.prod(sizes.values()) for sizes in case.sizes)
    turns = 30 if any(statement.body for statement in case.body) else 1
    tile_scale = 1 + math.isqrt(elements * turns) // 12
    return _interpreted(forcing.schedule(program, case.forced, tile_scale), case)


def _compiled(program, case):
    loops, target = forcing.lower(program, case.forced)
    with kernels_are_cold(case.forced % 3 == 1):
        executable = load(loops, target)

    def run(inputs, parameters):
        code, values, flags = executable(inputs, parameters)
        for flag, words in _WARNINGS.items():
            if flags & flag:
                warnings.warn(f"{words} encountered", RuntimeWarning, stacklevel=1)
        return code, values

    return run


def _decorated(function, case):
    if not case.repeats:
        return kernel(function)
    decorated = kernel(function, cache=False)

    def call(*args):
        with mock.patch.object(context, "OUTLINE_FROM", 0):
            return decorated(*args)

    call.cache_info = decorated.cache_info
    return call


STAGES = {
    "traced": _through(_interpreted),
    "scheduled": _through(_scheduled),
    "compiled": _through(_compiled),
    "kernel": _decorated,
}
