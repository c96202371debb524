"""Builds C source with `cc`, and runs it on arrays through ctypes.

`ACCEL_TEST_CFLAGS` adds options, such as a sanitizer's.
"""

import copy
import ctypes
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from lower import c
from lower.context import Options
from lower.cpu.host import host_target
from lower.cpu.portable import exit_outputs
from lower.pipeline import lower
from tests.support.compiled import Compiled
from tests.support.oracle import assert_same, run_trace
from tracer.ir.program import RAISED

FLAGS = ("-std=c11", "-pedantic", "-Wall", "-Werror", "-shared", "-fPIC")
_INTEGERS = ctypes.POINTER(ctypes.c_int64)


class _Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("memory", ctypes.c_void_p),
        ("input", ctypes.c_int),
        ("dtype", ctypes.c_char),
        ("rank", ctypes.c_int),
        ("extents", _INTEGERS),
        ("strides", _INTEGERS),
    )


def _struct(*members):
    fields = [(f"member{k}", member) for k, member in enumerate(members)]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


# C passes a complex number as it does a struct of its parts.
_COMPLEX = {"F": _struct(*[ctypes.c_float] * 2), "D": _struct(*[ctypes.c_double] * 2)}


def _in_c(dtype):
    return np.dtype(np.float32) if dtype.char == "e" else dtype


def _c_type(dtype):
    return _COMPLEX.get(dtype.char) or np.ctypeslib.as_ctypes_type(_in_c(dtype))


def build(source, flags=("-O0",)):
    """The loaded library."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.c")
        path.write_text(source, encoding="ascii")
        extra = os.environ.get("ACCEL_TEST_CFLAGS", "").split()
        command = ["cc", *FLAGS, *flags, *extra, path, "-o", path.with_suffix(".so"), "-lm"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return ctypes.CDLL(str(path.with_suffix(".so")))


def load(source, program, flags=("-O0",)):
    """A function from inputs and parameters to (code, values), like the interpreter.

    `program` is what the source came from, before or after lowering.
    """
    library = build(source, flags)
    function = getattr(library, re.search(r"^int (accel_\w+)\(", source, re.MULTILINE)[1])
    outputs = exit_outputs(program)
    # By the source's own fields, since lowering may have dropped an exit.
    fields = re.findall(r"^    [\w ]+ (?:value|exit(\d+)_)(\d+);$", source, re.MULTILINE)
    dtypes = {(int(code or 0), int(k)): outputs[int(code or 0)][int(k)] for code, k in fields}
    members = [_Array if dtype is None else _c_type(dtype) for dtype in dtypes.values()]
    results_type = _struct(*members, ctypes.c_char)

    def run(inputs, parameters):
        numbers = [
            _c_type(sym.dtype).from_buffer_copy(
                sym.dtype.type(x).astype(_in_c(sym.dtype)).tobytes()
            )
            for x, sym in zip(parameters, program.parameters, strict=True)
        ]
        results = results_type()
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in inputs]
        code = function(*pointers, *numbers, ctypes.byref(results))
        if code == RAISED:
            raise MemoryError
        values, made = [], {}
        for k, ((way, _), dtype) in enumerate(dtypes.items()):
            if way == code and dtype is None:
                values.append(_adopt(getattr(results, f"member{k}"), inputs, made))
            elif way == code:
                offset = getattr(results_type, f"member{k}").offset
                values.append(np.frombuffer(results, _in_c(dtype), 1, offset).astype(dtype)[0])
        return code, tuple(values)

    run.library = library
    return run


def _adopt(array, inputs, made):
    if array.input >= 0:
        return inputs[array.input]
    if array.memory:
        dtype = np.dtype(array.dtype.decode())
        strides = [stride * dtype.itemsize for stride in array.strides[: array.rank]]
        extents = array.extents[: array.rank]
        new = np.ndarray(extents, dtype, strides=strides if all(extents) else None)
        ctypes.memmove(new.ctypes.data, array.data, new.nbytes)
        ctypes.CDLL(None).free(ctypes.c_void_p(array.memory))
        made[array.data] = new
    return made[array.data]


def run_program(program, inputs, parameters, target=None, options=None):
    """Lower a Program, build it and run it once, with the interpreter's arguments and result."""
    target = target or host_target()
    loops = lower(program, target, options or Options()).loops
    return load(c.emit(loops, target), loops)(inputs, parameters)


class InC(Compiled):
    """One call of a function, traced and built as C."""

    def __init__(self, f, *args, flags=("-O0",), **options):
        super().__init__(f, *args, **options)
        self.source = c.emit(self.lowered.loops, self.target, name=f.__name__)
        self._built = load(self.source, self.lowered.loops, flags)

    def run_c(self, *args):
        return run_trace(self.trace, args, run=lambda _, *given: self._built(*given))

    def check(self, *others, llvm=True, **tolerance):
        """The C agrees with NumPy and with the machine code, writes included."""
        for args in (self.args, *others):
            ours = copy.deepcopy(args)
            got = self.run_c(*ours), ours
            for reference in (self.f, self.run) if llvm else (self.f,):
                theirs = copy.deepcopy(args)
                assert_same((reference(*theirs), theirs), got, **tolerance)
        return self
