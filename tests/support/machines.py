"""Targets to test on, and short ways to write and run the loop IR."""

from unittest import mock

import numpy as np
import pytest

from lower.cpu import jit, linking, portable
from lower.cpu.emit import emit
from lower.cpu.host import host_target
from lower.loops.ir import Convert, Lanes, Load, Store
from lower.target import Target
from tracer.ir import index
from tracer.ir.expr import Func, Sym
from tracer.ir.program import Exit, For, If, Program

HOST = host_target()
TARGETS = {"host": HOST}
if HOST.triple.startswith("x86_64"):
    TARGETS["baseline"] = Target(HOST.triple, "x86-64", "+sse2")
    if HOST.has("avx2"):
        TARGETS["avx2"] = Target(HOST.triple, "haswell", "+avx,+avx2,+fma,+f16c,+sse4.1,+bmi,+bmi2")
ARM = Target("aarch64-unknown-linux-gnu", "generic", "+neon")

DTYPES = [np.dtype(code) for code in (*"?bBhH", "i4", "u4", "i8", "u8", *"efdFD")]


def target_named(name):
    if name not in TARGETS:
        pytest.skip(f"this CPU cannot run {name} code")
    return TARGETS[name]


def array(name, dtype):
    return Func(name, np.dtype(dtype), (Sym("size"),), (index.ONE,))


def program(inputs, parameters, *body):
    return Program(tuple(inputs), tuple(parameters), (*body, Exit(0)))


def load(loops, target=HOST, fastmath=False):
    """A function from inputs and parameters to (code, values, flags)."""
    pieces = []
    imports = emit(loops, target, fastmath, lambda *piece: pieces.append(piece)).imports
    objects = [jit.compile_object(text, target, level) for text, level in pieces]
    return portable.Executable(linking.load(objects, imports), loops)


def kernels_are_cold(are_cold):
    """In this context, whatever their length."""
    return mock.patch("lower.cpu.emit.is_mostly_cold", lambda loops: are_cold)


def each_element(n, lanes, body):
    """Run `body(position)` for each position below `n`, with idle lanes past the end."""
    turn, lane = Sym("turn"), Sym("lane")
    position = index.add(index.mul(turn, lanes), lane)
    guarded = If(index.less(position, n), tuple(body(position)))
    return For(turn, index.ceil_quotient(n, lanes), (Lanes(lane, lanes, (guarded,)),))


def assert_identical(want, got, context=None):
    """The same bits, except that any NaN will do for another."""
    assert want.dtype == got.dtype
    if want.dtype.kind == "c":
        assert_identical(want.real, got.real, context)
        assert_identical(want.imag, got.imag, context)
        return
    same = want == got
    if want.dtype.kind == "f":
        same = (same & (np.signbit(want) == np.signbit(got))) | (np.isnan(want) & np.isnan(got))
    wrong = np.flatnonzero(~same)[:5]
    assert not wrong.size, (context, wrong, want.flat[wrong], got.flat[wrong])


def conversion(dtype, table):
    """A program that replaces a tile by `tile.flat[table]`."""
    (count, lanes), lane, data = table.shape, Sym("lane"), array("data", dtype)
    before, after = ([Sym("x", dtype) for _ in range(count)] for _ in range(2))
    sources = tuple(tuple(divmod(int(k), lanes) for k in row) for row in table)
    loads = [Load(x, data, index.add(lane, k * lanes)) for k, x in enumerate(before)]
    stores = [Store(data, index.add(lane, k * lanes), x) for k, x in enumerate(after)]
    convert = Convert(tuple(after), tuple(before), sources)
    return program([data], [], Lanes(lane, lanes, (*loads, convert, *stores)))
