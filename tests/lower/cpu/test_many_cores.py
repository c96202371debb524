"""The pool on more cores than this machine has, by simulation."""

import numpy as np
import pytest

from tests.support.compiled import Compiled, data
from tests.support.schedules import Schedule
from tests.support.simulated_pool import MISS_NS, SimulatedPool


def warmed(threads, stalls=0.0):
    """Its workers are all started, and waiting for a job."""
    pool = SimulatedPool(threads, stalls)
    for turn_ns in 120_000, 3000:
        pool.job(threads, lambda turn, ns=turn_ns: ns)
    pool.misses.clear()
    pool.writers.clear()
    return pool


@pytest.mark.parametrize(("threads", "levels"), [(2, 1), (8, 2), (64, 3)])
def test_the_steps_of_a_time_loop_keep_their_tiles_and_cost_little_more_on_many_cores(
    threads, levels
):
    """A stencil, a reduction over smaller tiles, and an update too light to be shared by itself."""
    pool, nests = warmed(threads), [(4, 2000), (16, 300), (2, 600)]
    for _ in range(2):
        for tiles, tile_ns in nests:
            time, owners = pool.job(tiles * threads, lambda turn, ns=tile_ns: ns)
            assert owners == [(turn // tiles,) for turn in range(tiles * threads)]
            assert time - tiles * tile_ns < (8 + 5 * levels) * MISS_NS
    assert pool.misses[0] <= 12 * 2 * len(nests)
    assert max(map(len, pool.writers.values())) == 1
    assert not pool.sleeps


def test_workers_stay_awake_through_the_serial_part_of_a_step_but_not_after_the_call():
    pool = warmed(3)
    pool.serial(400_000)  # a scatter
    assert not pool.sleeps
    assert pool.job(3, lambda turn: 3000)[1] == [(0,), (1,), (2,)]
    pool.end_call()
    pool.serial(250_000)
    assert pool.sleeps


def test_uneven_work_still_divides():
    time, _ = warmed(16).job(512, lambda turn: 20 * turn)
    assert time < 1.2 * 10 * 512**2 / 16


@pytest.mark.parametrize("threads", [2, 7])
def test_each_turn_has_run_once_when_a_job_ends_however_late_the_workers_are(threads):
    pool = warmed(threads, stalls=0.05)
    for number in range(60):
        turns, tile_ns = 1 + number * 7 % 23, (400, 3000, 9000)[number % 3]
        places = turns if number % 10 == 9 else None
        _, owners = pool.job(turns * (3 if places else 1), lambda turn, ns=tile_ns: ns, places)
        assert set(map(len, owners)) == {1}


def test_the_nests_of_a_step_divide_evenly_and_leave_the_same_serial_part():
    def f(u, rho, turns):
        for _ in range(turns):
            rest = rho - 0.25 * (np.roll(u, 1, 0) + np.roll(u, -1, 0))
            u = u + rest / (rest * rest).sum()
        return u

    compiled = Compiled(f, data(40, 50), data(40, 50), 2)
    args = np.empty((1500, 700)), np.empty((1500, 700)), 3
    few, many = (Schedule(compiled, *args, threads=n) for n in (2, 64))
    assert (few.regions, few.points) == (many.regions, many.points)
    assert len(many.regions) == 2 * 3
    assert many.points < 1500 * 700 / 400
    assert all(tiles / (64 * -(-tiles // 64)) > 0.8 for tiles in many.regions)
