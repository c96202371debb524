from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from accel.measuring.copying import faithful_copy
from accel.measuring.matching import difference
from accel.measuring.timing import format_seconds, time_in_turns

grid = np.arange(48.0).reshape(6, 8)


@dataclass(slots=True)
class Slotted:
    field: object


@pytest.mark.parametrize(
    "array",
    [grid.T, grid[::-2, 1::3], np.broadcast_to(grid[0], (3, 8)), grid[:0], grid[2, 3, ...]],
)
def test_a_copy_keeps_the_layout(array):
    new = faithful_copy(array)
    np.testing.assert_array_equal(new, array, strict=True)
    assert not np.may_share_memory(new, array)
    assert new.flags.writeable == array.flags.writeable
    if array.size:
        assert (new.strides, new.ctypes.data % 64) == (array.strides, array.ctypes.data % 64)


def test_a_copy_keeps_overlap_and_identity_at_any_depth():
    x = np.zeros(6)
    head = x[:4]
    a, inner, same, module = faithful_copy((head, {"k": Slotted(x[::-1][:4])}, head, np))
    a[3] = 7
    assert inner["k"].field.tolist() == [0, 0, 7, 0]
    assert (same is a, module is np, x.any()) == (True, True, False)


@pytest.mark.parametrize(
    ("want", "got", "message"),
    [
        (1.0, np.float64(1), "result has type float64, expected float"),
        (grid, grid.astype("f4"), "is float32[6, 8], expected float64[6, 8]"),
        ((1, [2]), (1, [3]), "result[1][0] is 3, expected 2"),
        ({"a": 1}, {"b": 1}, "other items"),
        (Slotted(np.ones(2)), Slotted(np.array([1, np.nan])), "result.field differs in 1 elements"),
        (np.array([10**15]), np.array([10**15 + 1]), "differs"),
        (np.array([np.inf, 1]), np.array([np.inf, 2]), "[1] is 2.0, expected 1.0"),
        (np.random.default_rng(0), np.random.default_rng(1), "bit_generator.state"),
    ],
)
def test_differences_are_found_and_named(want, got, message):
    assert message in difference(want, got)
    assert difference(want, faithful_copy(want), exact=True) is None


def test_rounding_is_no_difference_unless_exact():
    want = np.array([1.0, 1e-20, np.nan])
    assert difference(want, want + 1e-15) is None
    assert difference(want, want + 1e-15, exact=True) is not None


def test_objects_that_refer_to_themselves():
    node = SimpleNamespace(values=grid)
    node.parent = node
    assert difference(node, faithful_copy(node)) is None


def test_each_timed_call_of_a_mutating_function_gets_fresh_arguments():
    seen = []

    def bump(x):
        x += 1
        seen.append(x.item())

    first, second = time_in_turns([bump, bump], [np.zeros(1)], {}, mutates=True, seconds=0)
    assert (len(first), len(second), set(seen)) == (5, 5, {1.0})


def test_times_are_shown_in_a_fitting_unit():
    texts = [format_seconds(s) for s in (12.0, 0.9999, 0.0125, 3e-6, 2.5e-7)]
    assert texts == ["12 s", "1 s", "12.5 ms", "3 us", "250 ns"]


def test_records_are_matched_field_by_field():
    want = np.ones(3, [("price", "f8"), ("size", "i4")])
    got = want.copy()
    got["price"][1] = np.nextafter(1, 2)
    assert difference(want, got, "table") is None
    got["size"][2] = 2
    assert difference(want, got, "table").startswith("table['size'] differs in 1 elements")
