"""Expressions, Definitions, inputs and bounds."""

import subprocess
import sys

import numpy as np
import pytest

from accel import Func, Input, Param, RDom
from tests.support.func_runs import assert_identical, check, interpreted, noise, statements, x, y
from tracer.ir.program import Allocate, For
from tracer.language.funcs import FuncRef


def defined(value, *variables):
    func = Func("f")
    func[variables or x] = value
    return func


def test_indexing_gives_a_func_ref_and_assignments_give_definitions():
    f = defined(x * 2)
    f[3] = 7
    f[x] += 1
    assert isinstance(f[x + 1], FuncRef)
    assert (f.dtype, f.ndim) == (np.int32, 1)
    assert [d.is_update for d in f.definitions] == [False, True, True]
    assert repr(f.definitions[2]).startswith("<update Definition of f over (x), line ")
    check(f, np.array([1, 3, 5, 8, 9], np.int32))
    assert_identical(f.realize(2), np.array([1, 3], np.int32))  # the update lies beyond it


EXPRESSIONS = [
    lambda i, b, h: i + b,
    lambda i, b, h: b * 3 + 200,
    lambda i, b, h: i / 4,
    lambda i, b, h: h * 2.5 - b,
    lambda i, b, h: h * i,
    lambda i, b, h: np.float32(2) ** b,
    lambda i, b, h: (i - 5) // 3 + (i - 5) % 3,
    lambda i, b, h: ~b >> 2 ^ 5,
    lambda i, b, h: abs(h) ** 0.5 + i**2,
    lambda i, b, h: (b < 300) & (b > -1) & (i - 3 < b.astype(np.uint64)),
    lambda i, b, h: np.where(h > 0, h, 0),
    lambda i, b, h: np.where(i % 2, 1, 0.5),
    lambda i, b, h: np.clip(b, 20, 100),
    lambda i, b, h: np.clip(i, 1.5, None),
    lambda i, b, h: np.maximum(-h, np.floor(h)),
    lambda i, b, h: np.divmod(b, 7)[1],
    lambda i, b, h: h * 1j,
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions_have_numpys_types_and_values(expression):
    small, floats = np.arange(0, 120, 12, dtype=np.uint8), noise(10)
    want = expression(np.arange(10, dtype=np.int32), small, floats)
    assert_identical(
        interpreted(defined(expression(x, Input(small)[x], Input(floats)[x])), (10,)), want
    )


def test_transcendental_ufuncs():
    data = noise(50, dtype=np.float64)
    a = Input(data)
    got = defined(np.exp(a[x]) * np.arctan2(a[x], x)).realize(50)
    np.testing.assert_allclose(got, np.exp(data) * np.arctan2(data, np.arange(50)), rtol=1e-14)


@pytest.mark.parametrize(
    ("extend", "options"),
    [
        (Input.clamp, {"mode": "edge"}),
        (Input.wrap, {"mode": "wrap"}),
        (lambda a: a.pad(-1.5), {"constant_values": -1.5}),
    ],
)
def test_boundaries(extend, options):
    data = noise(3, 21)
    check(defined(extend(Input(data))[x - 7, y - 2], x, y), np.pad(data, ((7,), (2,)), **options))


def test_new_values_and_sizes_need_no_new_code():
    a, gain, shift = Input(noise(9)), Param(np.float32(2)), Param(1)
    f = defined(a[x + shift] * gain)
    assert_identical(f.realize(8), a.array[1:] * 2)
    a.array, gain.value, shift.value = noise(60)[::2], 0.5, 4
    assert_identical(f.realize(26), a.array[4:] / 2)
    a.array[4] = 6
    assert f.realize(1) == 3
    assert f._compiler.compiles + f._compiler.disk_hits == 1


def test_a_fortran_order_input():
    a = Input(noise(5, 7))
    f = defined(a[x, y] + a[y % 5, x], x, y)
    want = f.realize(5, 7)
    assert_identical(want, a.array + a.array[np.arange(7) % 5, :5].T)
    a.array = np.asfortranarray(a.array)
    assert_identical(f.realize(5, 7), want)


def test_an_equal_pipeline_is_found_on_disk_unless_its_schedule_differs(cache_dir):
    first, second, third = (defined(x * 7 - 2) for _ in range(3))
    for f in (first, second, third.vectorize(x, 2)):
        assert f.realize(3).tolist() == [-2, 5, 12]
    counts = [(f._compiler.compiles, f._compiler.disk_hits) for f in (first, second, third)]
    assert counts == [(1, 0), (0, 1), (1, 0)]


def test_a_producer_is_as_large_as_its_consumers_need():
    squares, r = Func("squares").compute_root(), RDom(range(-3, 9, 2))
    squares[x] = x * x
    total = defined(0, *[x])
    total[x] += squares[2 * r + 1] + squares[-r]
    (storage,) = (s.func for s in statements(total, Allocate) if s.func.name == "squares")
    assert int(storage.extents[0].value) == len(range(-7, 16))
    check(total, np.full(2, sum((2 * k + 1) ** 2 + k * k for k in range(-3, 9, 2))))


def test_reductions_to_a_scalar_keep_their_order():
    data, total, least = noise(300), Func(), Func()
    a, r = Input(data), RDom(300)
    total[()] = np.float32(1)
    total[()] -= a[r]
    least[()] = np.float32(np.inf)
    least[()] = np.minimum(a[r], least[()])
    check(total, np.array(np.subtract.accumulate([np.float32(1), *data])[-1]))
    check(least, np.array(data.min()))
    assert not statements(least, For)


def test_a_recurrence_sees_its_earlier_points_and_the_last_store_wins():
    fibonacci, r = defined(x), RDom(range(2, 12))
    fibonacci[r] = fibonacci[r - 1] + fibonacci[r - 2]
    check(fibonacci, np.array([0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 12], np.int32))
    last = defined(x * 0)
    last[r // 4] = r
    last[RDom(range(0))] = -1
    check(last, np.array([3, 7, 11, 0], np.int32))


def test_indices_from_data_are_bounded_by_their_type_or_by_clip():
    codes, table = np.array([0, 255, 17], np.uint8), noise(256)
    wild = np.array([-(2**40), 5, 2**62])
    c, t, w = Input(codes), Input(table), Input(wild)
    f = defined(t[c[x]] + t[np.clip(w[x] + 1, 0, 255)] + t[w[x] & 7] + t[c[x] + 3])
    check(f, table[codes] + table[np.clip(wild + 1, 0, 255)] + table[wild & 7] + table[codes + 3])


def test_an_empty_shape_gives_an_empty_array():
    assert_identical(defined(x + y, x, y).realize(0, 3), np.empty((0, 3), np.int32))


def test_names_cannot_break_generated_source():
    name = '*/ "\n@é'
    f = Func(name)
    f[x] = Input(np.arange(3), name)[x] + Param(2, name)
    check(f, np.arange(2, 5), c=True)


def test_importing_accel_does_not_import_the_language():
    code = "import accel, sys; assert 'tracer.language' not in sys.modules; accel.Var('x')"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "value",
    [
        lambda i, table: np.clip(i, a_min=2, a_max=4),
        lambda i, table: divmod(i - 3, 2)[0] * 10 + divmod(7, i + 1)[1],
        lambda i, table: (i > 1) ** 2,
        lambda i, table: table[i << 1],
        lambda i, table: table[i.astype(np.uint64) * 0x9E3779B97F4A7C15 % 11],
    ],
)
def test_rarer_spellings_mean_what_they_do_for_arrays(value):
    table = np.arange(11.0) ** 2
    check(defined(value(x, Input(table))), value(np.arange(6, dtype=np.int32), table))
