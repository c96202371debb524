"""Whole functions as C: the interface, ways out, storage, lanes, names and refusals."""

import ctypes
import re
import subprocess

import numpy as np
import pytest
import scipy.special

from accel import kernel
from lower.c import emit
from lower.loops.ir import Acquire, Combine, Lanes, Load, Memory, Store
from tests.support.breaks import untraced_sort
from tests.support.c_builds import FLAGS, InC, build, load, run_program
from tests.support.compiled import Compiled, data
from tests.support.machines import HOST, array, assert_identical, conversion, program
from tests.support.oracle import Rerun, assert_same, run_trace
from tracer.ir import index
from tracer.ir.expr import INDEX, Func, Sym
from tracer.ir.index import AXES, dense_func
from tracer.ir.ops import OPS
from tracer.ir.program import MISS, Allocate, Definition, Exit, If, Program, Range, Realize

FLOAT = np.dtype(np.float64)
n, lane = Sym("n"), Sym("lane")


def built(loops):
    return load(emit(loops, HOST), loops)


def test_a_bare_program():
    squares, i = dense_func("squares", INDEX, [n]), AXES[0]
    fill = Realize((Range(i, n),), (Definition(squares, (i,), index.mul(i, i)),))
    whole = Program(
        (), (n,), (Allocate(squares), fill, Exit(0, (squares,))), (index.at_least(n, 1),)
    )
    assert_same((0, (np.arange(37) ** 2,)), run_program(whole, [], [37]))
    assert run_program(whole, [], [0]) == (MISS, ())


def test_the_same_bits_as_the_machine_code_when_optimised_for_this_cpu():
    def f(a, b, z):
        return a * b + a[::-1], (a * b).sum(axis=1), (a / b).sum(), a.std(axis=0), z * z / z[::-1]

    a, b, real, imag = np.random.default_rng(0).standard_normal((4, 21, 53))
    args = a, b.astype("f4"), real[0] + 1j * imag[0]
    compiled = InC(f, *args, flags=("-std=gnu11", "-O2", "-march=native"))
    assert_same(compiled.run(*args), compiled.run_c(*args), exact=True)
    assert_same(f(*args)[0], compiled.run_c(*args)[0], exact=True)


@pytest.mark.filterwarnings("ignore:overflow")
def test_numbers_of_every_kind_go_in_and_out():
    def f(flag, small, half, z, k, x):
        return not flag, small * small, half / 3, z * z, k // -7, x[k] + half

    args = np.True_, np.int8(100), np.float16(0.1), np.complex64(1 - 2j), 12, data(20, dtype="f4")
    InC(f, *args).check(exact=True)


def test_checks_and_exits():
    def f(x, picks, limit):
        first = x[picks]
        x += 1
        if first.max() > limit:
            raise ValueError(f"{limit} is too low")
        return first

    x, picks = data(30), np.arange(-10, 10)
    compiled = InC(f, x, picks, 99).check()
    with pytest.raises(Rerun):
        compiled.run_c(changed := x.copy(), picks + 25, 99)
    with pytest.raises(ValueError, match="-3 is too low"):
        compiled.run_c(changed, picks, -3)
    assert_same(x + 1, changed)


def test_swapped_arrays_keep_their_identity():
    def f(u, turns):
        v = np.zeros_like(u)
        for _ in range(turns):
            v[1:] = u[:-1] + 1
            u, v = v, u
        return u, v, u

    compiled = InC(f, data(30), 20).check((data(17), 5), (data(17), 0))
    u, v, again = compiled.run_c(x := data(30), 3)
    assert v is x
    assert u is again


def test_overlapping_and_reinterpreted_arguments():
    def f(a, b):
        a[:-1] = a[1:] * 2
        b[::2] += 1
        return a + b

    x, y = data(100), data(100)
    compiled = InC(f, x, x.view(np.int64)[::-1], flags=("-O2",))
    want = f(y, y.view(np.int64)[::-1])
    assert_same((want, y), (compiled.run_c(x, x.view(np.int64)[::-1]), x), exact=True)


@pytest.mark.parametrize("memory", [Memory.HEAP, Memory.RESULT])
def test_an_allocation_that_fails_or_wraps_round_is_reported(memory):
    square = dense_func("square", FLOAT, [n, n])
    run = built(program([], [n], Acquire(square, index.mul(n, n), memory)))
    assert run([], [5]) == (0, ())
    for size in 2**29, 2**31, 2**32, 2**32 + 1:
        with pytest.raises(MemoryError):
            run([], [size])


COUNTED = """
#include <stdlib.h>
int live, allowed;
static void *counted_malloc(size_t size) { return allowed-- > 0 ? live++, malloc(size) : NULL; }
static void counted_free(void *memory) { live--; free(memory); }
#define malloc counted_malloc
#define free counted_free
"""


def test_nothing_leaks_whichever_allocation_fails():
    def f(u, turns):
        for _ in range(turns):
            u = np.cumsum(u)[::-1] / u.sum()
        return u.max()

    compiled = Compiled(f, data(30), 20)
    loops, outcomes = compiled.lowered.loops, []
    run = load(COUNTED + emit(loops, HOST), loops)
    live, allowed = (ctypes.c_int.in_dll(run.library, name) for name in ("live", "allowed"))
    for count in range(200):
        allowed.value = count
        try:
            outcomes.append(run_trace(compiled.trace, compiled.args, run=lambda _, *a: run(*a)))
        except MemoryError:
            outcomes.append(None)
        assert live.value == 0
    assert outcomes[:3] == [None] * 3
    assert_same(f(*compiled.args), outcomes[-1])


def test_lanes_keep_in_step_under_a_mask():
    x, row = Sym("x", FLOAT), array("row", FLOAT)
    shift = Load(x, row, lane), Store(row, index.add(lane, 1), x)
    got = np.arange(9.0)
    built(program([row], [n], Lanes(lane, 8, (If(index.less(lane, n), shift),))))([got], [5])
    assert got.tolist() == [0, 0, 1, 2, 3, 4, 6, 7, 8]


def test_lanes_combine_and_change_places():
    row, x, total = array("row", FLOAT), Sym("x", FLOAT), Sym("total", FLOAT)
    body = Load(x, row, lane), Combine(total, OPS["add"], x, 0b101), Store(row, lane, total)
    got = 2.0 ** np.arange(8)
    built(program([row], [], Lanes(lane, 8, body)))([got], [])
    assert got.tolist() == [51, 51, 204, 204] * 2

    table = np.random.default_rng(0).permutation(16)
    built(conversion(FLOAT, table.reshape(4, 4)))([got := np.arange(16.0)], [])
    assert_identical(table.astype(float), got)


def test_any_name_gives_a_harmless_identifier():
    names = [
        "int",
        "I",
        "NAN",
        "exp",
        "results",
        "int64_t",
        "add_i64",
        "linux",
        "3",
        "é",
        "",
        "x",
        "x",
    ]
    names.append('*/ zzq("\n#error\\')
    funcs = [Func(name, FLOAT, (Sym(name),), (index.ONE,)) for name in names]
    x = Sym("double", FLOAT)
    copies = Load(x, funcs[0], index.ZERO), *[Store(f, index.ZERO, x) for f in funcs[1:]]
    loops = program(funcs, [f.extents[0] for f in funcs], *copies)
    source, arrays = emit(loops, HOST, name=names[-1]), np.eye(len(names), 1)
    assert "zzq_error" in source
    assert not re.search(r"zzq(?!_error)", source)
    load(source, loops, ("-std=gnu11",))(list(arrays), [1] * len(names))
    assert arrays.all()


def test_a_c_program_calls_what_explain_gives(tmp_path):
    @kernel
    def scale(x, factor):
        return x * factor, x.sum()

    (tmp_path / "scale.c").write_text(scale.explain(data(20), 2.0).code("c"))
    (tmp_path / "main.c").write_text("""#include "scale.c"
        #include <stdio.h>
        int main(void) {
            const double x[20] = {1, 2, 3};
            accel_scale_results results;
            if (accel_scale(x, 20, 1, 0.5, &results) != 0) return 1;
            printf("%g %g", ((double *)results.value0.data)[2], results.value1);
            free(results.value0.memory);
        }""")
    warnings = [flag for flag in FLAGS if flag != "-shared"]
    subprocess.run(["cc", *warnings, "main.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out") == b"1.5 6"


def test_fast_math_is_refused_by_the_source():
    with pytest.raises(AssertionError, match="needs IEEE arithmetic"):
        build(emit(program([], []), HOST), ("-ffast-math",))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x @ x, r"line \d+: 'matmul' runs in NumPy's own loop"),
        (lambda x: scipy.special.j0(x), "'j0' on float64 runs in NumPy's own loop"),
        (lambda x: untraced_sort(x) + 1, "compiles whole.*sort"),
    ],
)
def test_what_needs_numpy_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        kernel(function).explain(data(40, 40)).code("c")


def test_a_list_refers_to_its_arrays():
    def f(x):
        rows = [row for row in x if row[0] > 0] + [row * 2 for row in x]
        for row in rows[::-1]:
            row += 1
        return rows[-1] + rows[0]

    InC(f, data(40, 11)).check(exact=True)
    with pytest.raises(ValueError, match="list of arrays"):
        InC(lambda x: [row for row in x], data(40, 11))


def test_what_only_python_could_finish_has_a_status_of_its_own():
    def f(x, at, y):
        x[at] += 1
        x[x > 3] = 0
        for i in range(len(x)):
            if x[i] > y:
                x[i] = y
        return float(x[1]) ** 0.5

    built = InC(f, data(40), np.arange(0, 40, 3), 2.0).check()
    assert "ACCEL_UNFINISHED: only Python could go on" in built.source
