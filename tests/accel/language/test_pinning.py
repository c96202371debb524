"""Tiles and layouts that the user pins, on kernels and on Funcs."""

import pickle
import re

import cloudpickle
import dask.array as da
import numpy as np
import pytest

from accel import FallbackError, LayoutError, RegisterLayout, SharedLayout, kernel, local, spatial
from lower.loops.ir import Lanes
from tests.support.breaks import untraced_sort
from tests.support.compiled import data
from tests.support.func_runs import assert_identical, check, lowered, statements, x, xi, xo, y
from tests.support.pipelines import blur, product
from tracer.ir.program import Parallel


def test_layouts_print_as_ownership_grids():
    layout = local(2, 1) * spatial(1, 4)
    assert isinstance(layout, RegisterLayout)
    assert str(layout).splitlines()[1:] == ["0:0 1:0 2:0 3:0", "0:1 1:1 2:1 3:1"]
    assert str(spatial(2) * local(2)).splitlines()[1:] == ["0:0 0:1 1:0 1:1"]
    assert str(spatial(2, 1, 1)).splitlines()[1:] == ["[0, :, :]", "0:0", "[1, :, :]", "1:0"]
    assert SharedLayout((1, 0)).grid(2, 3) == "0 2 4\n1 3 5"
    assert str(SharedLayout([0, 1], row_unit=2)).splitlines()[2] == " 6  7  8  9"


@pytest.mark.parametrize(
    "make",
    [lambda: spatial(0), lambda: local(2) * spatial(2, 2), lambda: SharedLayout((0, 2))],
)
def test_a_malformed_layout(make):
    with pytest.raises(ValueError):
        make()


def smooth(a):
    rows = np.sqrt(a[:, :-1] + a[:, 1:])
    out = rows[:-1] + rows[1:]
    return out


def chain(a):
    doubled = a * 2
    return doubled + 1


def products(a):
    total = (a * 0.5).prod(axis=1)
    return total


def column_sums(a):
    total = (a * a).sum(axis=0)
    return total


def sweeps(a):
    u = a.copy()
    for _ in range(len(a)):
        u[1:-1] = (u[:-2] + u[2:]) / 2
    return u


def around_a_sort(a):
    scaled = np.sqrt(a * 2 + 1) * a
    ordered = untraced_sort(scaled)
    return np.sqrt(ordered * 3 + 1) * a


A = data(37, 45)


def chosen(k):
    """The layouts of the code that ran, as the rule that chose each and its summary."""
    (plan,) = k.explain(A)._plans
    groups = plan.lowered.layouts
    return [
        (group.chosen_by[tensor] == "pinned", group.known[tensor])
        for group in groups
        for tensor in (*group.program.nests, *group.program.scratch)
    ]


WIDE, TALL, COLUMNS = local(2, 1) * spatial(1, 4), spatial(4, 1), SharedLayout((1, 0), 4)


@pytest.mark.parametrize(
    ("f", "schedule", "pinned", "inferred"),
    [
        (smooth, {}, [], 2),
        (smooth, {"out": WIDE}, [WIDE], 2),
        (smooth, {"rows": COLUMNS}, [COLUMNS], 2),
        (
            smooth,
            {"rows": {"layout": TALL, "shared": COLUMNS}, "out": {"layout": WIDE, "tile": (8, 16)}},
            [TALL, WIDE, COLUMNS],
            0,
        ),
        (chain, {"doubled": TALL}, [TALL], 0),
        (
            chain,
            {"doubled": {"layout": TALL, "shared": COLUMNS}, "result": WIDE},
            [TALL, WIDE, COLUMNS],
            0,
        ),
        (column_sums, {"total": {"layout": WIDE, "tile": (16, None)}}, [WIDE], 1),
        (sweeps, {"u": TALL}, [TALL, TALL], 1),
    ],
)
def test_inference_fills_in_what_is_not_pinned(f, schedule, pinned, inferred):
    k = kernel(f, strict=True, schedule=schedule)
    assert_identical(k(A), f(A))
    assert [layout for is_pinned, layout in chosen(k) if is_pinned] == pinned
    assert sum(not is_pinned for is_pinned, _ in chosen(k)) == inferred


@pytest.mark.parametrize(("f", "name"), [(smooth, "rows"), (smooth, "out"), (chain, "doubled")])
def test_a_pinned_tile_is_cut(f, name):
    k = kernel(f, strict=True, schedule={name: {"tile": (5, 12)}})
    assert_identical(k(A), f(A))
    assert re.search(r"tiles, each 5 x 12 of .*pinned", str(k.explain(A)))


def test_a_pin_serves_every_shape():
    k = kernel(chain, strict=True, schedule={"doubled": {"layout": WIDE, "tile": (4, 8)}})
    for a in (A[:1], A[:0]):
        assert_identical(k(a), chain(a))


@pytest.mark.parametrize(
    ("f", "schedule", "message"),
    [
        (
            chain,
            {"doubled": TALL, "result": WIDE},
            r"line \d+: add takes its operand from doubled .* result is pinned otherwise(.|\n)*"
            r"return doubled \+ 1",
        ),
        (
            products,
            {"total": spatial(1, 4)},
            r"line \d+: cannot pin total: in the multiply reduction into total from a, .*"
            r"must run in order\n +total = ",
        ),
        (products, {"total": {"tile": (4, 4)}}, "cannot pin total: .* in order along axis 1"),
        (chain, {"doubled": spatial(1, 3)}, "cannot pin doubled: .* 3 lanes do not make a vector"),
        (chain, {"doubled": spatial(8)}, "cannot pin doubled: its store has 2 axes, not 1"),
        (chain, {"result": COLUMNS}, "cannot pin result: .* keeps NumPy's order"),
        (chain, {"dubled": TALL}, "cannot pin dubled: .* Loops compute doubled, result"),
        (around_a_sort, {"scald": TALL}, "cannot pin scald"),
        (around_a_sort, {"scaled": spatial(1, 3)}, "3 lanes do not make a vector"),
    ],
)
def test_an_impossible_pin_is_an_error_and_no_fallback(f, schedule, message):
    k = kernel(f, schedule=schedule)
    for _ in range(2):
        with pytest.raises(LayoutError, match=message):
            k(A)
    assert f is around_a_sort or re.search(message, k.explain(A).reason)


@pytest.mark.parametrize(
    "schedule",
    [
        [TALL],
        {"out": 4},
        {"out": {"tiles": (4, 4)}},
        {"out": {"tile": (0, 4)}},
        {"out": {"tile": 4}},
    ],
)
def test_a_malformed_schedule_is_refused_at_decoration(schedule):
    with pytest.raises((TypeError, ValueError)):
        kernel(schedule=schedule)


def test_pins_are_not_dropped_on_dask_arrays():
    k = kernel(chain, strict=True, schedule={"doubled": WIDE})
    lazy = da.from_array(A, chunks=20)
    with pytest.raises(FallbackError, match="map_blocks"):
        k(lazy)
    assert_identical(lazy.map_blocks(k, meta=A[:0, :0]).compute(), chain(A))


def test_a_variable_is_named_in_the_outermost_function():
    def outer(a):
        first = smooth(a)
        again = first
        return again, again * 2

    with pytest.raises(LayoutError, match=r"Loops compute add, rows, first, result_1$"):
        kernel(outer, schedule={"out": WIDE})(A)


def test_the_schedule_is_part_of_the_cache_key(cache_dir):
    def compiles(schedule):
        k = kernel(chain, strict=True, schedule=schedule)
        k(A)
        return k.cache_info().compiles

    schedules = [{"doubled": TALL}, {"doubled": WIDE}, {"result": WIDE}, None, {"doubled": TALL}]
    assert list(map(compiles, schedules)) == [1, 1, 1, 1, 0]


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_the_schedule_survives_pickling(pickler):
    schedule = {"rows": COLUMNS, "out": {"layout": WIDE, "tile": (8, 16)}}
    copy = pickle.loads(pickler.dumps(kernel(smooth, schedule=schedule)))
    assert [layout for is_pinned, layout in chosen(copy) if is_pinned] == [WIDE, COLUMNS]


def test_pins_on_funcs():
    rows, out, want = blur()
    rows.pin(TALL, shared=COLUMNS)
    out.pin(tile=(8, 16))
    check(out, want, c=True)
    report = lowered(out).report()
    assert f"rows: {TALL.summary} (pinned)" in report
    assert f"scratch rows: {COLUMNS.summary} (pinned)" in report
    assert "min(out_n0, 8)" in out.loop_nest() and "min(out_n1, 16)" in out.loop_nest()


def test_pins_inside_loops_by_hand():
    rows, out, want = blur()
    out.split(x, xo, xi, 8).pin(WIDE)
    rows.compute_at(out, xo).pin(COLUMNS)
    check(out, want)
    assert statements(out, Lanes, "loops")[-1].count == 4
    assert len(statements(out, Parallel)) == 1


def test_an_impossible_pin_on_a_func():
    c, _, _ = product()
    with pytest.raises(LayoutError, match=r"cannot pin c: in the add reduction into c from a, b"):
        c.pin(spatial(1, 3)).realize(2, 2)
    with pytest.raises(LayoutError, match="axis 0 of the layout is an outer loop"):
        c.pin(TALL).parallel(x).realize(2, 2)
    with pytest.raises(LayoutError, match=r"it has 2 dimension\(s\), not 1"):
        c.pin(spatial(4))
    with pytest.raises(ValueError, match="pinned layout, and also vectorize"):
        c.vectorize(y, 4).realize(2, 2)
