"""Routines that spill their lanes to the stack and call NumPy's own loop on them."""

from __future__ import annotations

import numpy as np

from lower.cpu import numpy_loops
from lower.cpu.math.code import Code, Routine, Value, intrinsic, shuffle, where
from lower.target import Target
from tracer.ir.expr import DType
from tracer.ir.ops import Op
from tracer.ir.routines import libm

_HALF_BIAS = (127 - 15) << 23  # between the exponents of float and half, in a float's bits
_SMALLEST_NORMAL_HALF = (127 - 14) << 23
_INFINITY = 0x7F800000


def kinds(dtype: DType) -> tuple[str, ...]:
    """The LLVM types in which one element travels."""
    if dtype.kind == "c":
        return ("float" if dtype.itemsize == 8 else "double",) * 2
    if dtype.kind == "f":
        return ("double" if dtype.itemsize == 8 else "float",)
    return ("i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}",)


def routine_name(prefix: str, op: Op, dtypes: tuple[DType, ...], lanes: int) -> str:
    return ".".join((prefix, op.name, *(f"{d.kind}{d.itemsize}" for d in dtypes), f"x{lanes}"))


def delegate(
    op: Op,
    arg_dtypes: tuple[DType, ...],
    dtype: DType,
    lanes: int,
    target: Target,
    *,
    cold: bool = False,
) -> Routine:
    """A `cold` routine is not optimised, which saves more compile time than it costs."""
    assert op.ufunc is not None
    dtypes = _loop_dtypes(op.ufunc, arg_dtypes, op.output, dtype)
    code = Code(
        routine_name("numpy.cold" if cold else "numpy", op, (*arg_dtypes, dtype), lanes),
        lanes,
        target,
    )
    # The spare element keeps buffers from touching, which some loops mistake for an overlap.
    buffers = [code.assign(f"alloca [{(lanes + 1) * d.itemsize} x i8], align 16") for d in dtypes]
    for buffer, arg_dtype in zip(buffers, arg_dtypes, strict=False):
        _store([code.parameter(kind) for kind in kinds(arg_dtype)], arg_dtype, buffer)
    _call_loop(code, op.ufunc, buffers, dtypes)
    results = _load(code, dtype, buffers[len(arg_dtypes) + op.output])
    return code.finish(results, "noinline optnone " if cold else "noinline ")


def _loop_dtypes(
    ufunc: np.ufunc, inputs: tuple[DType, ...], output: int, dtype: DType
) -> tuple[DType, ...]:
    for dtypes in numpy_loops.signatures(ufunc):
        if dtypes[: ufunc.nin] == inputs and dtypes[ufunc.nin + output] == dtype:
            return dtypes
    raise LookupError(f"{ufunc.__name__} has no loop from {inputs} to {dtype}")


def _call_loop(code: Code, ufunc: np.ufunc, buffers: list[str], dtypes: tuple[DType, ...]) -> None:
    symbol = numpy_loops.loop_symbol(ufunc, dtypes)
    code.definitions[symbol] = numpy_loops.declaration(symbol)
    code.imports.append(symbol)
    operands = _array(code, "ptr", buffers)
    dimensions = _array(code, "i64", [str(code.lanes)])
    steps = _array(code, "i64", [str(dtype.itemsize) for dtype in dtypes])
    loop = code.assign(f"load ptr, ptr @{symbol}")
    data = code.assign(f"load ptr, ptr getelementptr (ptr, ptr @{symbol}, i64 1)")
    call = f"call void {loop}(ptr {operands}, ptr {dimensions}, ptr {steps}, ptr {data})"
    if ufunc in libm.UFUNCS:  # reading the flags twice would cost as much as the call
        code.do(call)
        return
    before = code.call("i32", "accel_get_flags")
    code.do(call)
    after = code.call("i32", "accel_get_flags")
    both = code.assign(f"or i32 {before}, {after}")
    code.branch_rarely(code.assign(f"icmp ne i32 {both}, {after}"), "wiped", "kept")
    code.start("wiped")
    code.call("void", "accel_set_flags", ("i32", both))
    code.do("br label %kept")
    code.start("kept")


def _array(code: Code, type_: str, items: list[str]) -> str:
    array = code.assign(f"alloca [{len(items)} x {type_}]")
    for number, item in enumerate(items):
        address = code.assign(f"getelementptr {type_}, ptr {array}, i64 {number}")
        code.do(f"store {type_} {item}, ptr {address}")
    return array


def _store(parts: list[Value], dtype: DType, buffer: str) -> None:
    value = parts[0]
    code, lanes = value.code, value.code.lanes
    if dtype.kind == "c":
        vector = f"<{lanes} x {value.kind}>"
        real, imag = (code.assign(f"bitcast {part} to {vector}") for part in parts)
        picks = [lane + part * lanes for lane in range(lanes) for part in (0, 1)]
        pairs = shuffle(code, vector, real, imag, picks)
        code.do(f"store <{2 * lanes} x {value.kind}> {pairs}, ptr {buffer}, align 16")
        return
    if dtype.kind == "b":
        value = value.convert("zext", "i8")
    elif dtype == np.float16:
        value = _to_half(value)
    code.do(f"store {value}, ptr {buffer}, align 16")


def _load(code: Code, dtype: DType, buffer: str) -> tuple[Value, ...]:
    def load(kind: str) -> Value:
        return code.value(kind, f"load {code.type(kind)}, ptr {buffer}, align 16")

    kind, lanes = kinds(dtype)[0], code.lanes
    if dtype.kind == "c":
        vector = f"<{2 * lanes} x {kind}>"
        pairs = code.assign(f"load {vector}, ptr {buffer}, align 16")
        parts = [shuffle(code, vector, pairs, pairs, [*range(p, 2 * lanes, 2)]) for p in (0, 1)]
        cast = f"to {code.type(kind)}"
        return tuple(code.value(kind, f"bitcast <{lanes} x {kind}> {p} {cast}") for p in parts)
    if dtype.kind == "b":
        return (load("i8").differs(0),)
    return (_from_half(load("i16")) if dtype == np.float16 else load(kind),)


def _to_half(x: Value) -> Value:
    """The bits of the half that equals a float. LLVM's own conversion may need a library."""
    size = x.bits() & 0x7FFFFFFF
    # In a sum with 0.5, the last place is worth as much as the smallest half.
    subnormal = (intrinsic("umin", size, _SMALLEST_NORMAL_HALF).as_float() + 0.5).bits()
    finite = where(size < _SMALLEST_NORMAL_HALF, subnormal, (size - _HALF_BIAS) >> 13)
    half = where(size < _INFINITY, finite, size >> 13) & 0x7FFF
    return (half | (x.bits() >> 16) & 0x8000).convert("trunc", "i16")


def _from_half(half: Value) -> Value:
    bits = half.convert("zext", "i32")
    size = bits & 0x7FFF
    finite = where(size < 0x400, (size.to_float() * 2.0**-24).bits(), (size << 13) + _HALF_BIAS)
    return (where(size < 0x7C00, finite, size << 13 | _INFINITY) | (bits ^ size) << 16).as_float()
