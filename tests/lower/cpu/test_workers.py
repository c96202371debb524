"""The threads that compile while Python goes on."""

import ctypes
import os
import sys
import threading

import pytest

from lower.cpu import jit, workers
from lower.cpu.host import host_target
from tracer.traces.stores import _may_meddle

ANSWER = "define i64 @answer() {{ ret i64 {} }}"


@pytest.fixture
def busy():
    """A job that keeps the one worker until the event is set."""
    workers.dismiss()
    has_begun, may_end = threading.Event(), threading.Event()
    job = workers.start(workers.Job(lambda: has_begun.set() or (may_end.wait(60) and b"late")), 1)
    has_begun.wait(60)
    yield job, may_end
    may_end.set()
    workers.dismiss()


@pytest.mark.parametrize("threads", [0, 3])
def test_all_objects_are_compiled_and_an_error_reaches_whoever_asks(threads):
    texts = ["define nonsense", *map(ANSWER.format, range(8))]
    invalid, *jobs = [workers.start(jit.job(text, host_target()), threads) for text in texts]
    workers.take_part(jobs)
    for k, job in enumerate(jobs):
        library = jit.link([job.result()], {})
        assert ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("answer"))() == k
    with pytest.raises(RuntimeError, match="Parse"):
        invalid.result()


def test_an_interrupt_drops_the_waiting_jobs_and_waits_for_none(busy):
    usual, done = sys.getswitchinterval(), []
    with pytest.raises(KeyboardInterrupt), workers.at_work() as jobs:
        jobs.append(workers.start(workers.Job(lambda: done.append(1)), 1))
        raise KeyboardInterrupt
    assert sys.getswitchinterval() == usual
    busy[1].set()
    assert busy[0].result() == b"late"
    workers.dismiss()
    assert not done


def test_a_worker_is_no_reason_to_leave_objects_to_python(busy):
    (worker,) = [thread for thread in threading.enumerate() if thread.name == "accel compiler"]
    assert not _may_meddle(worker)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_waits_for_all_jobs(busy):
    following = workers.start(workers.Job(lambda: b"next"), 1)
    (timer := threading.Timer(0.02, busy[1].set)).start()
    if not (child := os.fork()):
        os._exit((busy[0].code, following.code) != (b"late", b"next"))
    timer.join()
    assert (os.waitpid(child, 0)[1], following.result()) == (0, b"next")
