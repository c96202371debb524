from itertools import product

import pytest

from lower.layout.register import Mode, lanes_along, local, spatial
from lower.layout.shared import SharedLayout
from tracer.ir import index
from tracer.ir.expr import INDEX

LAYOUTS = [
    spatial(1, 8),
    local(2, 1) * spatial(1, 8),
    local(2, 3) * spatial(2, 4) * local(1, 2),
    spatial(4, 1) * local(2, 2) * spatial(1, 2),
    lanes_along(0, 4, (8, 3)),
]


def owners(layout):
    places = product(range(layout.lanes), range(layout.slots))
    return {(lane, slot): layout.element(lane, slot) for lane, slot in places}


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_each_element_has_one_owner(layout):
    assert sorted(owners(layout).values()) == list(product(*map(range, layout.shape)))


def test_the_outer_factor_gives_the_high_digits():
    layout = local(2, 1) * spatial(1, 8)
    assert layout.shape == (2, 8)
    assert all(element == (slot, lane) for (lane, slot), element in owners(layout).items())


def test_equal_layouts_compare_equal_however_they_were_built():
    assert spatial(1, 2) * spatial(1, 4) == spatial(1, 8) == local(1, 1) * spatial(1, 8)
    assert local(1, 2) * spatial(1, 4) != spatial(1, 4) * local(1, 2)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_reduced_layout_keeps_each_lane_on_its_other_coordinate(layout, axis):
    reduced = layout.reduce([axis])
    assert reduced.shape[axis] == 1
    assert reduced.covers(layout)
    for lane in range(layout.lanes):
        before = {layout.element(lane, slot)[1 - axis] for slot in range(layout.slots)}
        assert {reduced.element(lane, slot)[1 - axis] for slot in range(reduced.slots)} == before


def test_reducing_the_lanes_axis_replicates():
    assert (local(2, 1) * spatial(1, 8)).reduce([1]).spatial == (Mode(None, 8),)


def test_a_transposed_tile_does_not_cover():
    assert not lanes_along(0, 4, (4, 4)).covers(lanes_along(1, 4, (4, 4)))


@pytest.mark.parametrize(("length", "pitch"), [(1, 8), (8, 8), (9, 24), (512, 520)])
def test_shared_rows_are_an_odd_number_of_lines_apart(length, pitch):
    func = index.dense_func("f", INDEX, [index.of(length), index.of(5)])
    layout = SharedLayout(order=(1, 0), row_unit=8)
    assert [index.static(s) for s in layout.strides(func)] == [1, pitch]
    assert index.static(layout.size(func)) == 5 * pitch
