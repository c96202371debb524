"""A dispatcher in miniature, which runs traces in the interpreter and never falls back."""

import copy

from tests.support.oracle import assert_same
from tracer.ir import interpreter
from tracer.ir.program import MISS, RERUN
from tracer.ir.verifier import verify
from tracer.ir.walk import statements_in
from tracer.python import trace
from tracer.traces import replay
from tracer.traces.refusals import Unsupported
from tracer.traces.trace import History


class Walked:
    def __init__(self, function):
        self.__accel_function__ = function
        self.history, self.traces, self.reruns = History(), [], 0

    def __call__(self, *args, **kwargs):
        for traced in self.traces:
            if outcome := self._run(traced, args, kwargs):
                return outcome()
        try:
            traced = trace(self.__accel_function__, args, kwargs, self.history)
        except Unsupported as refusal:
            if not refusal.raises:
                raise
            self.__accel_function__(*args, **kwargs)
            raise AssertionError(f"Python does not raise: {refusal.reason}") from None
        verify(traced.program)
        self.traces.append(traced)
        return self._run(traced, args, kwargs)()

    def _run(self, traced, args, kwargs):
        program, binding = traced.program, replay.bind(traced.guards, args, kwargs)
        if binding is None:
            return None
        code, values = interpreter.run(
            program, binding.inputs(program), binding.parameters(program)
        )
        if code == RERUN:
            self.reruns += 1
            return lambda: self.__accel_function__(*args, **kwargs)
        return code != MISS and (lambda: replay.build(traced.results[code], values, binding))

    def count(self, kind):
        """How many statements of this kind the latest program has."""
        return sum(isinstance(s, kind) for s in statements_in(self.traces[-1].program.body))


def outcome(function, args):
    """The result or the type of the error, with the arguments as the call left them."""
    args = copy.deepcopy(args)
    try:
        return "returned", function(*args), args
    except Exception as error:
        if isinstance(error, AssertionError) and type(error) is not AssertionError:
            raise
        return "raised", type(error).__name__, args


def agrees(function, *calls, may_rerun=False, exact=False):
    """Compare with the plain function on each tuple of arguments."""
    walked = Walked(function)
    for args in calls:
        reruns, want = walked.reruns, outcome(function, args)
        got = outcome(walked, args)
        assert want[:1] == got[:1], f"{got[:2]}, expected {want[:2]}"
        assert_same(want, got, exact=exact)
        assert may_rerun or want[0] == "raised" or walked.reruns == reruns, "it ran in Python"
    return walked
