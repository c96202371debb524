"""Calling a kernel through ctypes. It is slower than the native entry, but assumes less."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lower.cpu import abi, jit, linking, runtime, workers
from lower.cpu.abi import FLAG_SHIFT, ONE_THREAD, REVOKE
from lower.cpu.host import host_target
from lower.target import Target
from tracer.ir.expr import DType, Expr
from tracer.ir.program import Program
from tracer.ir.walk import exits_in

ALL_FLAGS = sum(abi.FLAG_BITS.values())
Outputs: TypeAlias = tuple[DType | None, ...]  # the dtype of each number; None for an object

_SETS_THREADS = "routine.blas.set_threads"  # only while Python has no other thread
_POINTER = ctypes.c_void_p
_RUN = ctypes.PYFUNCTYPE(ctypes.c_int64, _POINTER, ctypes.c_char_p, _POINTER, ctypes.c_int64)
_decref = ctypes.PYFUNCTYPE(None, _POINTER)(("Py_DecRef", ctypes.pythonapi))


def exit_outputs(program: Program) -> dict[int, Outputs]:
    """What each exit code leaves in the result cells."""
    return {
        s.code: tuple(value.dtype if isinstance(value, Expr) else None for value in s.values)
        for s in exits_in(program.body)
    }


class Executable:
    """A loaded kernel, with the types of what goes in and what comes out."""

    def __init__(self, library: jit.Library, program: Program, imports: Sequence[str] = ()) -> None:
        self.library = library
        self._counts_threads = _SETS_THREADS in imports
        self.address = library.address(abi.KERNEL)
        self.parameter_dtypes = [sym.dtype for sym in program.parameters]
        self.outputs = exit_outputs(program)
        self.result_cells = max(map(len, self.outputs.values()), default=0)
        self._run = _RUN(runtime.symbols()["accel_run"])

    def __call__(
        self,
        inputs: Sequence[np.ndarray[Any, Any]],
        parameters: Sequence[Any],
        one_thread: bool = False,
        revoke_on: int = 0,
    ) -> tuple[int, tuple[Any, ...], int]:
        """The exit code, the exit's values and the floating-point flags.

        With `revoke_on`, only those flags are watched, and one that is raised undoes the writes.
        """
        if self._counts_threads:
            workers.dismiss()  # they are Python's threads, and would show in BLAS's last bits
        cells = [struct.pack("PP", array.ctypes.data, id(array)) for array in inputs]
        for value, dtype in zip(parameters, self.parameter_dtypes, strict=True):
            cells.append(dtype.type(value).tobytes().ljust(abi.CELL_BYTES, b"\0"))
        results = (ctypes.c_uint64 * (2 * self.result_cells + 2))()
        request = revoke_on | REVOKE if revoke_on else ALL_FLAGS
        request |= ONE_THREAD if one_thread else 0
        status = self._run(self.address, b"".join(cells), results, request)
        code = status >> FLAG_SHIFT
        values = tuple(
            _adopt(results[2 * k])
            if dtype is None
            else np.frombuffer(memoryview(results), dtype, 1, k * abi.CELL_BYTES)[0]
            for k, dtype in enumerate(self.outputs.get(code, ()))
        )
        return code, values, status & ALL_FLAGS


def _adopt(reference: int) -> Any:
    value = ctypes.cast(reference, ctypes.py_object).value
    _decref(reference)
    return value


def load_module(module: abi.Module, program: Program, target: Target | None = None) -> Executable:
    code = jit.compile_object(module.text, target or host_target())
    return Executable(linking.load([code], module.imports), program)
