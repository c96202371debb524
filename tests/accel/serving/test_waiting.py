"""A loop that waits for a flag sees a thread or a signal handler set it."""

import contextlib
import itertools  # noqa: F401
import signal
import threading
import time

import numpy as np
import pytest

from accel import kernel
from tests.fuzz.case import load

MOST = 10**8  # turns, which take long enough for any flag to be set
STOP = False
TOLERANCE, TURNS, CHECKS = 1e-3, 40, True


class Job:
    def __init__(self):
        self.running = True
        self.settings = {"command": "run"}
        self.cancelled = [False]
        self.messages = []
        self.event = threading.Event()
        self.flags = np.zeros(5000, bool)
        self.tolerance = 1e-3

    def stop(self, *_):
        global STOP
        STOP, self.running, self.settings["command"], self.cancelled[0] = True, False, "stop", True
        self.messages.append("stop")
        self.event.set()
        self.flags[7] = True

    def is_over(self):
        return not self.running

    def is_done(self, x):
        if self.tolerance is None:
            return False
        if STOP:
            return True
        return x.max() < -self.tolerance


def while_loop(test):
    return f"""
def f(job, x, most):
    flags, turns = job.flags, 0
    while turns < most and not ({test}):
        x += 1
        turns += 1
    return turns
"""


def for_loop(body, turns="range(most)"):
    return f"""
def f(job, x, most):
    flags, done = job.flags, False
    for turn in {turns}:
        x += 1
        {body}
        if turn >= most - 1:
            break
    return turn + 1
"""


LOOPS = {
    "global": while_loop("STOP"),
    "attribute": while_loop("not job.running"),
    "method": while_loop("job.is_over()"),
    "helper": while_loop("job.is_done(x)"),
    "lambda": while_loop("(lambda: STOP or x[0] < 0)()"),
    "dict": while_loop("job.settings['command'] == 'stop'"),
    "list item": while_loop("job.cancelled[0]"),
    "list": while_loop("job.messages"),
    "event": while_loop("job.event.is_set()"),
    "element": while_loop("flags[7]"),
    "any element": for_loop("if flags.any(): break"),
    "break": for_loop("if STOP: break"),
    "counting": for_loop("if STOP: break", "itertools.count()"),
    "now and then": for_loop("if STOP and turn % 16 == 0: break"),
    "further in": for_loop("if turn % 16 == 0 and STOP:\n            if turn: break"),
    "by a name": for_loop("done = STOP\n        if done: break"),
    "by a branch": for_loop("if STOP: done = True\n        if done: break"),
}


@pytest.fixture
def job():
    global STOP
    STOP = False
    return Job()


@pytest.fixture
def fast(name, job, tmp_path):
    """The loop of that name, after a first call. One that reads its flag from an array compiles."""
    (path := tmp_path / "loop.py").write_text(LOOPS[name])
    exec(compile(LOOPS[name], path, "exec"), globals(), scope := {})
    decorated = kernel(scope["f"], strict="element" in name)
    assert decorated(job, np.zeros(100), 3) == 3
    return decorated


def stop_once_it_runs(job, x):
    while not x[0]:
        time.sleep(0.001)
    job.stop()


@pytest.mark.parametrize("name", LOOPS)
def test_a_thread_sets_the_flag(fast, job):
    x = np.zeros(100)
    threading.Thread(target=stop_once_it_runs, args=(job, x), daemon=True).start()
    turns = fast(job, x, MOST)
    assert 0 < turns < MOST and (x == turns).all()


@pytest.mark.parametrize("ending", ["going = False", "sys.exit()"])
def test_a_flag_that_leads_to_a_break_of_ours_is_seen(ending, job):
    f = load(f"""import sys, zlib
def f(job, x, most):
    turn, going = 0, True
    while going and turn < most:
        x += 1
        turn += 1
        if turn % 16 == 0 and not job.running:
            zlib.crc32(x)
            {ending}
""")["f"]
    fast = kernel(f)
    for is_running in False, True:
        job.running, x = is_running, np.zeros(100)
        (other := threading.Thread(target=stop_once_it_runs, args=(job, x), daemon=True)).start()
        with contextlib.suppress(SystemExit):
            fast(job, x, MOST)
        other.join()
        assert x[0] < MOST


@pytest.mark.parametrize("checks", [False, True])
def test_a_setting_above_a_way_out_leaves_a_loop_compiled(checks, job):
    def f(job, x, most):
        for turn in range(most):
            x += 1
            if job.checks and turn % 16 == 0:
                largest = x.max()
                if largest > 20:
                    break
        return turn

    job.checks = checks
    assert kernel(f, strict=True)(job, np.zeros(9), 99) == f(job, np.zeros(9), 99)


@pytest.fixture
def alarm():
    previous = signal.getsignal(signal.SIGVTALRM)

    def start(handler):
        signal.signal(signal.SIGVTALRM, handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)

    yield start
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize("name", ["global", "element"])
def test_a_signal_handler_sets_the_flag(fast, job, alarm):
    x = np.zeros(100)
    alarm(job.stop)
    turns = fast(job, x, MOST)
    assert turns < MOST and (x == turns).all()


def test_a_handler_that_the_function_makes_sets_a_cell(alarm):
    @kernel
    def f(x, most):
        stop, turns = False, 0

        def handler(*_):
            nonlocal stop
            stop = True

        alarm(handler)
        while turns < most and not stop:
            x += 1
            turns += 1
        return turns

    for _ in range(3):
        assert f(np.zeros(100), MOST) < MOST


def test_a_handler_of_any_signal_sets_a_flag_that_the_loop_sets_too(job, alarm):
    @kernel
    def f(job, x, most):
        while job.running:
            x += 1
            if x[0] >= most:
                job.running = False

    f(Job(), np.zeros(100), 3)
    alarm(job.stop)
    f(job, x := np.zeros(100), MOST)
    assert x[0] < MOST


def test_an_interruption_leaves_an_object_and_its_arrays_in_step(job, alarm):
    @kernel(strict=True)
    def advance(job, turns):
        for _ in range(turns):
            job.x += 1
            job.turns += 1

    job.x, job.turns = np.zeros(1000), 0
    for _ in range(3):  # the later calls take the native entry
        advance(job, 5)
        alarm(signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            advance(job, 100 * MOST)
        assert job.turns and (job.x == job.turns).all()


def gives_up(job, x, most):
    try:
        for _ in range(most):
            x += 1
    except Exception:
        job.running = False


def catches_all(job, x, most):
    try:
        for _ in range(most):
            x += 1
        return most
    except BaseException:
        job.running = False


def cleans_up(job, x, most):
    try:
        for _ in range(most):
            x += 1
    finally:
        job.running = False


def time_out(*_):
    raise TimeoutError


@pytest.mark.parametrize(
    ("f", "handler"),
    [
        (gives_up, time_out),
        (catches_all, signal.default_int_handler),
        (cleans_up, signal.default_int_handler),
    ],
)
def test_the_error_of_a_signal_reaches_a_try_around_a_loop(f, handler, job, alarm):
    fast, x = kernel(f), np.zeros(1000)
    fast(Job(), x, 3)
    signal.signal(signal.SIGVTALRM, handler)
    fast(Job(), x, 3)  # so that the signal does not come while it compiles
    alarm(handler)
    with pytest.raises(KeyboardInterrupt) if f is cleans_up else contextlib.nullcontext():
        fast(job, x, 100 * MOST)
    assert not job.running


def test_a_handler_finds_the_arrays_between_two_turns(alarm):
    def spread(u, flag):
        while not flag[0]:
            u[1:-1] = np.maximum(u[2:], u[:-2]) + 1

    def look_and_reset(*_):
        seen.append(np.ptp(u[1:-1]))
        u[1:-1], flag[0] = -100, True

    fast, seen = kernel(spread, strict=True), []
    for _ in range(4):
        u, flag = np.zeros(50_000), np.zeros(3, bool)
        alarm(look_and_reset)
        fast(u, flag)
        assert (u[1:-1] == -100).all()
    assert seen == [0] * 4


def test_loops_that_read_constants_stay_compiled(job):
    def f(job, x):
        turns = 0
        while turns < TURNS and x.max() > TOLERANCE:
            x *= 0.5
            turns += 1
        for _ in range(TURNS):
            x *= 0.5
            if CHECKS and x.max() < job.tolerance**2:
                break
            if job.settings["command"] == "run":
                x[0] = 0
            else:
                raise ValueError("unknown command")
        return turns, x

    np.testing.assert_equal(kernel(f, strict=True)(job, np.ones(9)), f(job, np.ones(9)))
