"""Running a snippet on another library's arrays, traced and plain, and comparing all of it.

A snippet is statements separated by `;`, of which the last gives the result. `xp` is the array
namespace, and the names in the data are its arguments.
"""

import itertools
import linecache
import re
import warnings

import numpy as np
from array_api_compat import array_namespace

from accel import interop
from tests.support.oracle import Rerun, assert_same, run_trace
from tracer.ir.verifier import verify
from tracer.python import trace
from tracer.traces.refusals import Unsupported
from tracer.traces.trace import History

FLOATS = [0, -0.0, 1, -1, 0.5, -2.5, 3, 7.25, 1e-3, 0.1, 100, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, 2, 3, 7, 9, 100, 127, -1, -3, -128]
_numbers = itertools.count()


def special(dtype):
    values = FLOATS if np.dtype(dtype).kind == "f" else INTEGERS
    return np.array(values).astype(dtype)


def quarters(shape, dtype="f8", seed=0):
    """Their sums are exact in any order."""
    values = np.random.default_rng(seed).integers(-20, 21, shape)
    return np.asarray(values / 4 if np.dtype(dtype).kind == "f" else values).astype(dtype)


DATA = {
    "x": quarters(12),
    "y": quarters(12, seed=1),
    "x32": quarters(12, "f4", 2),
    "odd": special("f8"),
    "i": quarters(12, "i8", 3),
    "i8": quarters(12, "i1", 4),
    "u8": quarters(12, "u1", 5),
    "m": quarters(12, seed=6) > 0,
    "at": np.array([3, 0, -1, 2]),
    "A": quarters((4, 6), seed=7),
    "B": quarters((6, 3), seed=8),
    "F": np.asfortranarray(quarters((4, 6), seed=9)),
    "C": np.asfortranarray(quarters((3, 4, 5), "f4", 10)),
    "empty": np.zeros((0, 3)),
    "s": np.array(1.5),
    "k": np.array(2),
    "n": 3,
    "r": 0.5,
}


def define(snippet, names, scope):
    *steps, last = (step.strip().replace("\n", "\n    ") for step in snippet.split(";"))
    array = next(name for name in names if name not in ("n", "r"))
    lines = [f"xp = array_namespace({array})", *steps, f"return {last}"]
    text = f"def f({', '.join(names)}):\n" + "".join(f"    {line}\n" for line in lines)
    file = f"<interop {next(_numbers)}>"
    linecache.cache[file] = len(text), None, text.splitlines(True), file
    scope = {"array_namespace": array_namespace, "np": np, **scope}
    exec(compile(text, file, "exec"), scope)
    return scope["f"]


def interpreted(f, *args):
    traced = trace(f, args, {}, History(), interop.recognise)
    verify(traced.program)
    return run_trace(traced, args)


class Oracle:
    """`adopt` and `expose` turn an ndarray into the library's array and back.

    If `expose` copies, `locate` gives an ndarray at the array's own address, which is never read.
    """

    def __init__(self, adopt, expose, locate=None, **scope):
        self.adopt, self.expose, self.locate, self.scope = adopt, expose, locate or expose, scope
        self.array_type = type(adopt(np.zeros(1)))

    def observe(self, value, args):
        """The value as plain data, with which arguments each array is or shares memory with."""
        if isinstance(value, tuple | list):
            kind = type(value).__name__.replace("Size", "tuple")
            return [kind, *(self.observe(item, args) for item in value)]
        if type(value) is not self.array_type:
            return value
        array = self.locate(value)
        arrays = [arg for arg in args if type(arg) is self.array_type]
        shared = [(value is a, np.shares_memory(array, self.locate(a))) for a in arrays]
        steps = [abs(s) for s, n in zip(array.strides, array.shape, strict=True) if n > 1]
        return {
            "values": self.expose(value),
            "shared": shared,
            "order": np.argsort(steps).tolist() * bool(array.size),
        }

    def run(self, run, values):
        args = [self.adopt(v.copy("K")) if isinstance(v, np.ndarray) else v for v in values]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                result = run(*args)
            except Rerun:
                raise
            except Exception as error:
                result = type(error)
        return self.observe((result, args), args)

    def outcome(self, snippet, data=DATA, exact=True, run=interpreted):
        """ "same", "raises" or "refused". Any other outcome fails the test."""
        names = [name for name in data if re.search(rf"(?<![.\w]){name}\b(?!=[^=])", snippet)]
        f, values = define(snippet, names, self.scope), [data[name] for name in names]
        want = self.run(f, values)
        raises = isinstance(want[1], type) and issubclass(want[1], Exception)
        try:
            got = self.run(lambda *args: run(f, *args), values)
        except (Unsupported, Rerun) as refusal:
            self.reason = getattr(refusal, "reason", "a check failed")
            return "raises" if raises else "refused"
        kinds = ", ".join(f"{getattr(v, 'dtype', v)}{np.shape(v)}" for v in values)
        assert_same(want, got, exact=exact, at=f"{snippet} on {kinds}")
        return "raises" if raises else "same"

    def check(self, snippet, data=DATA, exact=True, run=interpreted):
        """It is traced, and gives what the library gives."""
        outcome = self.outcome(snippet, data, exact, run)
        assert outcome == "same", f"{snippet}: {outcome}: {getattr(self, 'reason', '')}"
