from dataclasses import replace

import numpy as np
import pytest

from lower.context import Context
from lower.cpu.host import host_target
from lower.errors import LayoutError
from lower.layout.inference import infer_layouts
from lower.layout.register import local, spatial
from lower.layout.rules import RULES
from lower.loops.ir import Combine, Convert, Lanes
from lower.pipeline import CPU
from tests.support.compiled import Compiled, data


def lane_axes(compiled):
    return [tile.spatial[-1].axis for tile in compiled.tiles()]


def scale_rows(a, row):
    return a * row + 1


def row_sums(a, row):
    return (a * row).sum(axis=1)


def column_maxima(a, row):
    return (a * row).max(axis=0)


def shifted(a, row):
    return np.roll(a, 1, axis=1) - np.roll(a, -2, axis=0) * row


FORCED = [
    spatial(1, 4),
    spatial(4, 1),
    spatial(2, 4),
    local(3, 2) * spatial(1, 2),
    local(2, 1) * spatial(2, 2) * local(1, 2),
    spatial(1, 16) * local(1, 2),
    local(2, 2),
]


def pin_two_axes(layout):
    return lambda nest: layout if len(nest.domain) == 2 else None


@pytest.mark.parametrize("f", [scale_rows, row_sums, column_maxima, shifted])
def test_forced_layouts_change_the_code_but_not_the_results(f):
    args, others = (data(37, 29), data(29)), [(data(n, m), data(m)) for n, m in [(3, 70), (8, 32)]]
    texts = set()
    for layout in FORCED:
        compiled = Compiled(f, *args, pin=pin_two_axes(layout)).check(*others, exact=True)
        assert layout in compiled.tiles()
        assert {s.count for s in compiled.loops(Lanes)} >= {layout.lanes} - {1}
        texts.add(compiled.llvm)
    assert len(texts) == len(FORCED)


def test_a_fortran_order_input_moves_the_lanes():
    a, row = data(37, 29), data(29)
    assert lane_axes(Compiled(scale_rows, a, row).check()) == [1]
    assert lane_axes(Compiled(scale_rows, np.asfortranarray(a), row).check()) == [0]


def test_only_a_reduction_along_the_lanes_has_a_horizontal_step():
    args = data(37, 29), data(29)
    assert not Compiled(column_maxima, *args).check().loops(Combine)
    assert Compiled(row_sums, *args).check().loops(Combine)


def test_a_transposed_operand_gains_one_conversion():
    compiled = Compiled(lambda a, b: a + b.T, data(67, 45), data(45, 67, seed=1))
    assert len(compiled.check(exact=True).loops(Convert)) == 1
    assert "conversion from" in compiled.report


def test_a_small_strided_operand_does_not_set_the_layout():
    compiled = Compiled(lambda a, table: a * table[:, :1], data(37, 29), data(37, 29).T.copy().T)
    assert lane_axes(compiled.check()) == [1]


def test_scratch_follows_the_lanes_of_its_users():
    def nearest(points, centres):
        return ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)

    compiled = Compiled(nearest, data(1500, 3), data(23, 3, seed=1)).check()
    assert "dimensions in the order (1, 0)" in compiled.report
    assert not compiled.loops(Combine)


@pytest.mark.parametrize(
    ("features", "lanes"),
    [("+avx2,+avx512bw,+avx512vl,+avx512dq", 16), ("+avx2", 8), ("+sse2", 4), ("+neon", 4)],
)
def test_lanes_follow_the_target(features, lanes):
    target = replace(host_target(), features=features)
    compiled = Compiled(lambda x: x + 1, data(99, dtype="f4"), target=target)
    assert [s.count for s in compiled.loops(Lanes)] == [lanes]


@pytest.mark.parametrize(
    ("f", "layout", "message"),
    [
        (scale_rows, spatial(1, 3), "do not make a vector"),
        (scale_rows, spatial(8), "has 2 axes"),
        (scale_rows, spatial(2, 4).reduce([0]), "exactly one owner"),
        (lambda a, row: (a * row).prod(axis=1), spatial(1, 4), "must run in order"),
    ],
)
def test_an_invalid_pinned_layout_is_an_error(f, layout, message):
    with pytest.raises(LayoutError, match=message):
        Compiled(f, data(37, 29), data(29), pin=pin_two_axes(layout))


def test_inference_fails_when_no_rule_applies():
    (group,) = Compiled(scale_rows, data(37, 29), data(29)).lowered.layouts
    spreading = [rule for rule in RULES if not rule.seeds and not rule.last_resort]
    with pytest.raises(LayoutError, match="no rule gives a layout"):
        infer_layouts(group.program.nests, frozenset(), Context(CPU, host_target()), spreading)
