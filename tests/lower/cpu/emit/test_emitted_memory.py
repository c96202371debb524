"""Loads, stores and moves between lanes, at every kind of slope and lane count."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

from lower.cpu import jit
from lower.cpu.emit import emit
from lower.loops.ir import Combine, Lanes, Load, Store
from tests.support.machines import (
    ARM,
    HOST,
    array,
    assert_identical,
    conversion,
    load,
    program,
    target_named,
)
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, Sym, apply, cast
from tracer.ir.ops import OPS
from tracer.ir.program import If

STEPS = (0, 1, -1, 2, 3, -3, 8, 11, "run-time", "scattered")
CONFIGURATIONS = [
    *(("host", *x) for x in [("d", 1), ("d", 2), ("f", 16), ("B", 64), ("D", 8), ("e", 32)]),
    *(("avx2", *x) for x in [("d", 8), ("h", 16), ("F", 4), ("?", 32)]),
    *(("baseline", *x) for x in [("f", 4), ("b", 16), ("D", 2)]),
]


class Fenced:
    """Memory between two pages that fault when touched."""

    SIZE = 4 * mmap.PAGESIZE

    def __init__(self):
        self.bytes = np.frombuffer(mmap.mmap(-1, self.SIZE + 2 * mmap.PAGESIZE), np.uint8)
        if sys.platform != "win32":
            for start in (0, mmap.PAGESIZE + self.SIZE):
                page = ctypes.c_void_p(self.bytes.ctypes.data + start)
                assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def holding(self, values, at_end):
        start = mmap.PAGESIZE + (self.SIZE - values.nbytes) * at_end
        placed = self.bytes[start : start + values.nbytes].view(values.dtype)
        placed[:] = values
        return placed


def small_numbers(rng, count, dtype):
    real, imag = rng.integers(0, 2 if dtype == BOOL else 20, (2, count))
    return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def accesses(dtype, lanes):
    """A program that makes any one access, and the list of (action, step, masked) to pick from."""
    memory, packed = array("memory", dtype), array("packed", dtype)
    chosen, places = array("chosen", BOOL), array("places", INDEX)
    which, origin, stride, lane = Sym("which"), Sym("origin"), Sym("stride"), Sym("lane")
    x, active, place = Sym("x", dtype), Sym("active", BOOL), Sym("place")
    variants, branches = [], []
    for step in STEPS:
        offset = {"run-time": index.mul(stride, lane), "scattered": place}.get(step)
        address = index.add(origin, offset or index.mul(step, lane))
        actions = {
            "load": (Load(x, memory, address), Store(packed, lane, x)),
            "store": (Load(x, packed, lane), Store(memory, address, x)),
        }
        if step in (1, 3, "run-time", "scattered"):
            actions["add"] = (Load(x, packed, lane), Store(memory, address, x, OPS["add"]))
        for action, body in actions.items():
            for masked in (False, True):
                guarded = (Load(active, chosen, lane), If(active, body)) if masked else body
                statement = Lanes(lane, lanes, (Load(place, places, lane), *guarded))
                branches.append(If(index.equal(which, len(variants)), (statement,)))
                variants.append((action, step, masked))
    return program((memory, packed, chosen, places), (which, origin, stride), *branches), variants


@pytest.mark.parametrize(("machine", "char", "lanes"), CONFIGURATIONS)
def test_accesses_touch_only_their_own_elements(machine, char, lanes):
    dtype, rng, fenced = np.dtype(char), np.random.default_rng(3), Fenced()
    loops, variants = accesses(dtype, lanes)
    run = load(loops, target_named(machine))
    for which, (action, step, masked) in enumerate(variants):
        for trial in range(8):
            chosen = rng.random(lanes) < (0.1 + trial / 7 if masked else 1)
            places, stride = rng.integers(0, 9, lanes), trial - 3
            slope = stride if step == "run-time" else step
            offsets = (places if step == "scattered" else slope * np.arange(lanes))[chosen]
            origin = -offsets.min() if chosen.any() else 0
            used = offsets + origin
            want = small_numbers(rng, used.max(initial=-1) + 1, dtype)
            want_packed = small_numbers(rng, lanes, dtype)
            memory, packed = fenced.holding(want, trial % 2), want_packed.copy()
            if action == "load":
                want_packed[chosen] = want[used]
            elif action == "store":
                want[used] = want_packed[chosen]
            else:
                np.add.at(want, used, want_packed[chosen])
            truths = chosen * rng.integers(1, 256, lanes).astype(np.uint8)
            run([memory, packed, truths.view(bool), places], [which, origin, stride])
            assert_identical(want, memory, variants[which])
            assert_identical(want_packed, packed, variants[which])


def test_accesses_compile_for_arm():
    assert jit.compile_object(emit(accesses(np.dtype("f"), 4)[0], ARM).text, ARM)


@pytest.mark.parametrize("lanes", [2, 8, 64])
def test_conditions_that_are_affine_in_the_lane(lanes):
    out, base, lane = array("out", BOOL), Sym("base"), Sym("lane")
    slopes = (1, -1, 2, -5, 1000, -(2**40))
    stores = [
        Store(out, index.add(lane, k * lanes), index.at_least(index.mul(slope, lane), base))
        for k, slope in enumerate(slopes)
    ]
    run = load(program([out], [base], Lanes(lane, lanes, tuple(stores))))
    for value in (*range(-330, 140), 2**32, -(2**32), 3000, 2**62, -(2**62)):
        got = np.empty((len(slopes), lanes), bool)
        run([got], [value])
        assert_identical(np.outer(slopes, np.arange(lanes)) >= value, got, value)


@pytest.mark.parametrize("lanes", [2, 16, 64])
def test_quotients_of_consecutive_indices(lanes):
    out, base, divisor, lane = array("out", INDEX), Sym("base"), Sym("divisor"), Sym("lane")
    store = Store(out, lane, index.quotient(index.add(base, lane), divisor))
    run = load(program([out], [base, divisor], Lanes(lane, lanes, (store,))))
    got = np.empty(lanes, INDEX)
    for by in (*range(-1, 67), 1000, 2**40):
        for start in (*range(-3, 67), 2**40 - 5, 2**62):
            run([got], [start, by])
            assert_identical((start + np.arange(lanes)) // max(by, 1), got, (start, by))


def test_index_polynomials_and_narrow_ramps():
    out, narrow = array("out", INDEX), array("narrow", np.int8)
    a, c, lane = Sym("a"), Sym("c"), Sym("lane")
    ramp = index.add(index.mul(lane, a), c, 3)
    square = index.mul(ramp, index.add(index.quotient(ramp, 3), lane, a))
    small = apply(ops.CAST, (index.add(index.mul(lane, 50), c),), narrow.dtype)
    body = Store(out, lane, square), Store(narrow, lane, small)
    got, got_narrow, k = np.empty(8, INDEX), np.empty(8, np.int8), np.arange(8)
    load(program([out, narrow], [a, c], Lanes(lane, 8, body)))([got, got_narrow], [-7, 11])
    assert_identical((k * -7 + 14) * ((k * -7 + 14) // 3 + k - 7), got)
    assert_identical((k * 50 + 11).astype(np.int8), got_narrow)


@pytest.mark.parametrize("char", "bfD")
@pytest.mark.parametrize("bits", [0, 1, 6, 9, 15])
def test_combine_reduces_along_the_given_bits(bits, char):
    dtype, lane = np.dtype(char), Sym("lane")
    data, x, total = array("data", dtype), Sym("x", dtype), Sym("total", dtype)
    body = Load(x, data, lane), Combine(total, OPS["add"], x, bits), Store(data, lane, total)
    got = small_numbers(np.random.default_rng(4), 16, dtype)
    groups = np.arange(16) & ~bits
    want = np.array([got[groups == group].sum() for group in groups]).astype(dtype)
    load(program([data], [], Lanes(lane, 16, body)))([got], [])
    assert_identical(want, got)


@pytest.mark.parametrize("seed", range(18))
def test_convert_follows_any_table(seed):
    rng, dtype = np.random.default_rng(seed), np.dtype("?hdF"[seed % 4])
    slot_bits, lane_bits = rng.integers(0, 4, 2)
    numbers = np.arange(2 ** (slot_bits + lane_bits))
    table = (
        numbers.reshape((2,) * (slot_bits + lane_bits)).transpose(
            rng.permutation(slot_bits + lane_bits)
        ),
        rng.permutation(numbers),
        rng.choice(numbers, numbers.size),
    )[seed % 3].reshape(2**slot_bits, 2**lane_bits)
    got = small_numbers(rng, table.size, dtype)
    want = got[table.ravel()]
    load(conversion(dtype, table))([got], [])
    assert_identical(want, got)


def test_a_transpose_takes_few_shuffles():
    loops, got = (
        conversion(np.dtype("f"), np.arange(256).reshape(16, 16).T),
        np.arange(256, dtype="f"),
    )
    assert emit(loops, HOST).text.count("shufflevector") == 16 * 4
    load(loops)([got], [])
    assert_identical(np.arange(256, dtype="f").reshape(16, 16).T.ravel(), got)


@pytest.mark.parametrize("lanes", [2, 4, 8, 16, 32, 64])
@pytest.mark.parametrize("types", ["Bh", "bi", "Bl", "hi", "Hl", "il", "?l", "ef", "fd"])
def test_a_narrowing_store_of_one_known_lane_keeps_its_neighbours(types, lanes):
    narrow, wide = map(np.dtype, types)
    memory, source = array("memory", narrow), array("source", wide)
    lane, x = Sym("lane"), Sym("x", wide)
    last = index.at_least(lane, lanes - 1)
    stores = [
        If(alone, (Store(memory, index.add(lane, start), cast(x, narrow)),))
        for alone, start in ((index.less(lane, 1), 0), (last, 16))
    ]
    loops = program((memory, source), (), Lanes(lane, lanes, (Load(x, source, lane), *stores)))
    values, got = np.arange(lanes).astype(wide), np.full(128, 77).astype(narrow)
    want = got.copy()
    want[0], want[lanes + 15] = values[0], values[-1]
    load(loops)((got, values), ())
    assert_identical(want, got)
