"""Short axes with constant indices."""

import numpy as np

from tests.support.compiled import Compiled, data
from tracer.ir.index import ONE
from tracer.ir.printer import format_program
from tracer.ir.program import Allocate, Check, Parallel, Realize


def test_an_update_from_a_stack_of_planes_stores_no_stack():
    def f(u):
        total, goal = u.sum(axis=0), np.empty_like(u)
        for k, weight in enumerate([0.5, 0.25, 0.125]):
            goal[k] = total * weight
        u += (goal - u) / 2

    compiled = Compiled(f, data(3, 40, 41)).check(exact=True)
    assert "goal" not in {s.func.name for s in compiled.scheduled(Allocate)}


def test_a_constant_table_of_indices_needs_no_check():
    def f(x):
        return x[[2, 0, -2]] * 2

    assert not Compiled(f, data(3, 5000)).check(exact=True).scheduled(Check)


def test_a_table_that_is_written_later_is_read_afresh():
    def f(x, where):
        table = np.array([1.0, 2.0, 3.0])
        first = x * table[1]
        table[where[0]] = 7.0
        for k in range(len(x)):
            table[0] += table[1] * x[k]
        return first, x * table[0] + table[1]

    Compiled(f, data(30), np.array([1, 0])).check((data(30), np.array([2, 0])), exact=True)


def test_planes_of_a_last_axis_take_one_pass():
    def f(u):
        total, goal = u.sum(axis=2), np.zeros(u.shape)
        for k, weight in enumerate([4, 1, 1, 1, 1, 2, 2, 2, 2]):
            goal[:, :, k] = total * weight
        u += (goal - u) / 2

    compiled = Compiled(f, data(21, 23, 9).round()).check(exact=True)
    assert not compiled.scheduled(Allocate)
    assert len(compiled.scheduled(Realize)) == 1


def test_planes_that_read_each_other_stay_together():
    def f(u):
        goal = np.empty_like(u)
        goal[..., 0], goal[..., 1], goal[..., 2] = u[..., 1], u[..., 2] * 2, 1
        u[...] = goal + u[..., ::-1]

    assert "into planes" not in Compiled(f, data(40, 41, 3)).check(exact=True).report


def test_channels_are_stored_as_whole_vectors():
    def f(image):
        out = np.empty_like(image)
        out[..., 2], out[..., 0], out[..., 1] = image[..., 0] // 2, image[..., 2] + 1, 7
        return out, image / 255

    image = np.arange(40 * 41 * 3).reshape(40, 41, 3).astype(np.uint8)
    assert "/ 255" not in format_program(Compiled(f, image).check(exact=True).lowered.scheduled)


def test_two_columns_that_a_list_picks_take_plain_nests():
    def f(a):
        for p in range(a.shape[1] - 1):
            a[:, [p, p + 1]] = a[:, [p + 1, p]] * 0.5

    compiled = Compiled(f, data(30, 30)).check(exact=True)
    assert {len(s.domain) for s in compiled.scheduled(Realize)} == {1}


def test_a_row_that_is_no_longer_than_a_column_gets_no_tiles():
    def f(a):
        for k in range(1, len(a)):
            a[k, k] -= a[k, :k] @ a[k - 1, :k]

    assert not Compiled(f, data(30, 30)).check(by_norm=True).scheduled(Parallel)


def test_rows_under_a_mask_are_updated_in_place():
    def f(a, k):
        others = np.arange(len(a)) != k
        a[others] -= np.outer(a[others, k], a[k])

    compiled = Compiled(f, data(40, 50), 7).check(exact=True)
    assert all(s.func.extents[1:] in ((), (ONE,)) for s in compiled.scheduled(Allocate))


def test_a_temporary_lies_as_the_innermost_loop_sweeps_it():
    def f(x, r, turns):
        x = x - x.max(axis=0)
        for _ in range(turns):
            for j in range(x.shape[1]):
                r = np.maximum(r - x[:, j], x[:, j])
        return r

    assert (
        "as the loops sweep it" in Compiled(f, data(40, 30), data(40), 3).check(exact=True).report
    )
