"""Two mappings of one file overlap, although their addresses differ."""

import mmap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from accel import kernel
from tracer.traces.mappings import meet_in_a_file

N = 4096


def smooth(source, target):
    target[1:-1] = (source[2:] + source[:-2]) / 2
    target[0] = source[1]


def by_memmap(path, start=0):
    return np.memmap(path, float, "r+", 8 * start, (N,))


def by_buffer(path, start=0):
    with open(path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0))[start : start + N]


WAYS = {
    "memmap": by_memmap,
    "asarray": lambda *place: np.asarray(by_memmap(*place))[:],
    "frombuffer": by_buffer,
    "as_strided": lambda *place: as_strided(by_buffer(*place)),
}


@pytest.fixture
def new_file(tmp_path):
    def write(name):
        np.random.default_rng(0).random(3 * N).tofile(tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("way", WAYS)
def test_only_calls_that_overlap_leave_compiled_code(way, new_file):
    fast, mapped = kernel(smooth), WAYS[way]

    def is_compiled(start, other=None):
        before = fast.cache_info().fallbacks
        for run, path in (smooth, want := new_file("want")), (fast, got := new_file("got")):
            run(mapped(other or path, start), mapped(path, 700))
        assert want.read_bytes() == got.read_bytes()
        return fast.cache_info().fallbacks == before

    for _ in range(3):  # the native entry takes over
        assert is_compiled(700, new_file("other")) and is_compiled(700 + N)
    for start in (700, 0, 699 + N, 700):
        assert not is_compiled(start)
    assert is_compiled(700 + N)


def test_a_first_call_that_overlaps_does_not_speak_for_later_ones(new_file):
    fast, path = kernel(smooth), new_file("a")
    fast(by_buffer(path), by_buffer(path))
    before = fast.cache_info().fallbacks
    fast(np.ones(N), np.ones(N))
    assert fast.cache_info().fallbacks == before


def test_a_returned_view_of_a_strided_array_still_lies_in_its_file(new_file):
    tail, path = kernel(lambda x: x[1:], strict=True), new_file("a")
    view = tail(as_strided(by_buffer(path), (N // 2,), (16,)))
    assert meet_in_a_file(view, by_buffer(path))
    assert not meet_in_a_file(view, by_buffer(path, N))
