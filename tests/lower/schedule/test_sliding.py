"""Chains of stencils that slide over a tile."""

import pytest

from accel import kernel
from tests.support.compiled import Compiled, data
from tests.support.oracle import assert_same


def chain(a):
    rows = a[:, :-2] * 3 + a[:, 1:-1] * 5 + a[:, 2:]
    both = rows[:-2] * 3 + rows[1:-1] * 5 + rows[2:] * 7
    return both[3:, 1:] * 3 - both[:-3, :-1] * 5 + both[1:-2, 1:] * 7 + rows[:-5, 1:]


def framed(a):
    rows = a[:, :-2] * 3 + a[:, 1:-1] * 5 + a[:, 2:] * 7
    out = a.copy()
    out[2:-2, 1:-1] += rows[:-4] * 3 + rows[2:-2] * 5 + rows[4:]
    return out


@pytest.mark.parametrize(
    ("channels", "tile"), [((), None), ((), 1), ((), 5), ((3,), None), ((3,), 5)]
)
@pytest.mark.parametrize("f", [chain, framed])
def test_a_stencil_chain_slides_over_a_ring(f, channels, tile):
    shapes = [(70, 23), (9, 9), (33, 40)] if tile != 1 else [(14, 11), (9, 9)]  # interpreted
    calls = [(data(*shape, *channels),) for shape in shapes[: 1 if channels else None]]
    compiled = Compiled(f, *calls[0], tile=tile).check(*calls[1:], exact=True)
    assert "rows kept in a ring" in compiled.report


def test_long_rows_slide_in_parts():
    a = data(40, 30_011)
    assert_same(chain(a), kernel(chain, strict=True)(a), exact=True)
