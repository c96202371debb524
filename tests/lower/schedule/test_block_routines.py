import numpy as np

from tests.support.compiled import Compiled, data
from tracer.ir.program import Allocate, Extern, Parallel
from tracer.ir.walk import statements_in


def on_threads(compiled, kind):
    loops = compiled.scheduled(Parallel)
    return [s for loop in loops for s in statements_in(loop.body) if isinstance(s, kind)]


def whole_arrays(compiled):
    return [s.func.name for s in compiled.lowered.scheduled.body if isinstance(s, Allocate)]


def test_the_work_on_both_sides_of_a_transform_shares_its_blocks():
    def f(frames, window):
        return abs(np.fft.rfft(frames * window)).sum(axis=1)

    compiled = Compiled(f, data(301, 64), data(64)).check((data(3, 10), data(10)))
    assert len(on_threads(compiled, Extern)) == 1
    assert not {"multiply", "rfft"} & set(whole_arrays(compiled))


def test_transforms_along_several_axes():
    def f(a):
        return np.fft.irfftn(np.fft.fftn(a) * 2, a.shape, (0, 1, 2))

    compiled = Compiled(f, data(17, 18, 20)).check((data(40, 11, 30),), exact=True)
    assert len(on_threads(compiled, Extern)) == 6


def test_a_neighbour_that_mixes_lines_stays_outside():
    def f(a):
        a += 1
        s = np.sort(a, axis=0)
        a[...] = s[:, ::-1] + s.T
        a[1:].sort()
        return np.percentile(a, [20, 50], axis=0), np.median(a[::2, :, None] * a[0], (1, 2))

    Compiled(f, data(130, 130)).check(exact=True)


def test_a_network_and_its_way_round_negative_zeros():
    def f(a, k):
        return np.sort(a, axis=0)[:k].mean(axis=0), np.sort(a.T)

    signed = np.round(np.random.default_rng(0).normal(size=(5, 99)))
    Compiled(f, data(5, 99), 3).check((signed, 2), exact=True)


def test_stacks_of_matrices_take_turns_on_threads():
    def f(a):
        return np.linalg.eigvalsh(a), np.linalg.qr(a), np.linalg.inv(a[..., :3, :3] + 9 * np.eye(3))

    compiled = Compiled(f, data(2, 40, 9, 9)).check(by_norm=True)
    assert "eigvalsh_lo" in {s.routine.title for s in on_threads(compiled, Extern)}


def test_an_argsort_is_asked_only_for_what_is_read():
    def f(d, labels):
        return labels[np.argsort(d)[:, :5]].sum(axis=1), np.argsort(d[0])[:5]

    compiled = Compiled(f, np.random.default_rng(0).random((20, 99)), data(99)).check(exact=True)
    trimmed, returned = (s.arguments for s in compiled.scheduled(Extern))
    assert trimmed[-1] is not trimmed[2]  # the length of a line
    assert returned[-1] is returned[2]  # its base is the caller's to see
