"""The runtime on its own, driven by hand-written kernels."""

import os
import signal
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest

from lower.cpu import abi, host, jit, linking, portable, runtime
from tracer.ir.expr import INDEX, Sym
from tracer.ir.index import dense_func
from tracer.ir.program import RAISED, Exit, Program

DECLARATIONS = "\n".join(f"declare {r} @{name}({p})" for name, (r, p) in abi.RUNTIME.items())
N, WORK = Sym("n"), Sym("work")
DATA = dense_func("data", INDEX, (N,))
HEAVY = 1 << 30
THREAD, SLEEP, MILLISECOND = (
    ("GetCurrentThreadId", "Sleep", 1)
    if sys.platform == "win32"
    else ("pthread_self", "usleep", 1000)
)
NAP = f"call void @{SLEEP}(i32 {MILLISECOND})"


def kernel(body, task="", values=()):
    """A kernel of (data, n, work), whose task gets `data` as its closure."""
    text = f"""{DECLARATIONS}
    declare i64 @{THREAD}()
    declare void @{SLEEP}(i32)
    define internal i32 @task(ptr %call, ptr %data, i64 %begin, i64 %end) {{
    entry:
      br label %turn
    turn:
      %i = phi i64 [%begin, %entry], [%next, %done]
      %place = getelementptr i64, ptr %data, i64 %i
      {task}
      br label %done
    done:
      %next = add i64 %i, 1
      %more = icmp slt i64 %next, %end
      br i1 %more, label %turn, label %out
    out:
      ret i32 0
    }}
    define i32 @kernel(ptr %call, ptr %arguments, ptr %results) {{
    entry:
      %data = load ptr, ptr %arguments
      %n.cell = getelementptr i8, ptr %arguments, i64 16
      %n = load i64, ptr %n.cell
      %work.cell = getelementptr i8, ptr %arguments, i64 32
      %work = load i64, ptr %work.cell
      {body}
    }}"""
    program = Program((DATA,), (N, WORK), (Exit(0, values),))
    executable = portable.load_module(abi.Module(text, ()), program)
    return lambda data, work=0, n=None: executable([data], [len(data) if n is None else n, work])


def parallel(task, places=None):
    name, more = ("in_rounds", f", i64 {places}") if places else ("parallel", "")
    body = f"""
      %status = call i32 @accel_{name}(ptr %call, ptr @task, ptr %data, i64 %n, i64 %work{more})
      %failed = icmp ne i32 %status, 0
      %code = select i1 %failed, i32 {RAISED}, i32 0
      ret i32 %code"""
    return kernel(body, task)


COUNT = "atomicrmw add ptr %place, i64 1 monotonic"
SIGN = f"{NAP}\n {NAP}\n %me = call i64 @{THREAD}()\n store i64 %me, ptr %place"


@pytest.fixture(autouse=True)
def four_threads():
    runtime.set_threads(4)
    yield
    runtime.set_threads(None)


def test_invalid_source_raises():
    with pytest.raises(RuntimeError):
        jit.compile_object(
            "define i32 @f() {\n%a = add i32 %a, 1\nret i32 %a\n}", host.host_target()
        )


def test_an_unresolved_symbol_raises():
    text = "declare void @absent()\ndefine void @f() {\ncall void @absent()\nret void\n}"
    with pytest.raises(RuntimeError):
        linking.load([jit.compile_object(text, host.host_target())]).address("f")


@pytest.mark.parametrize("work", [0, 130_000, 3_000_000, HEAVY])
def test_every_turn_runs_once(work):
    count = parallel(COUNT)
    for turns in (0, 1, 2, 3, 5, 127, 128, 129, 100_003):
        data = np.zeros(turns, np.int64)
        for _ in range(50):
            count(data, work)
        assert (data == 50).all()


@pytest.mark.parametrize(("threads", "work", "used"), [(4, HEAVY, 4), (1, HEAVY, 1), (4, 1000, 1)])
def test_threads_are_used_when_allowed_and_worthwhile(threads, work, used):
    runtime.set_threads(threads)
    data = np.zeros(200, np.int64)
    parallel(SIGN)(data, work)
    assert len(set(data)) == used


# The first element is a clock. A turn writes the times of its start and its end, as 32 bits each.
TIMED = """%start = atomicrmw add ptr %data, i64 1 seq_cst
      %slow = urem i64 %start, 97
      %naps = icmp eq i64 %slow, 0
      br i1 %naps, label %nap, label %on
    nap:
      NAP
      br label %on
    on:
      %finish = atomicrmw add ptr %data, i64 1 seq_cst
      %high = shl i64 %finish, 32
      %both = or i64 %high, %start
      %own = getelementptr i64, ptr %place, i64 1
      atomicrmw add ptr %own, i64 %both monotonic""".replace("NAP", NAP)


@pytest.mark.parametrize("places", [2, 3, 70])
def test_turns_in_rounds_follow_their_neighbours_on_more_threads_than_cores(places):
    timed = parallel(TIMED, places)
    for threads in (2, 8, 64):
        runtime.set_threads(threads)
        data = np.zeros(1 + 20 * places, np.int64)
        timed(data, HEAVY, 20 * places)
        ends, starts = (times.reshape(20, places) for times in divmod(data[1:], 1 << 32))
        assert sorted([*starts.flat, *ends.flat]) == [*range(40 * places)]
        assert all((starts[1:] > np.roll(ends[:-1], k, 1)).all() for k in (-1, 0, 1))


def test_a_slow_turn_holds_up_only_its_neighbours():
    """The first turn waits for one that is in a later round, and four places away."""
    task = f"""%first = icmp eq i64 %i, 0
      br i1 %first, label %wait, label %on
    wait:
      {NAP}
      %far = getelementptr i64, ptr %data, i64 {3 * 8 + 4}
      %count = load atomic i64, ptr %far seq_cst, align 8
      %ran = icmp ne i64 %count, 0
      br i1 %ran, label %on, label %wait
    on:
      {COUNT}"""
    parallel(task, 8)(data := np.zeros(5 * 8, np.int64), HEAVY)
    assert (data == 1).all()


def test_a_failed_turn_ends_those_that_wait_for_it():
    task = f"""%fails = icmp eq i64 %i, 13
      %size = select i1 %fails, i64 {1 << 60}, i64 8
      {ALLOCATE.format(size="%size")}"""
    with pytest.raises(MemoryError):
        parallel(task, 8)(np.zeros(800, np.int64), HEAVY)


def test_each_heavy_job_of_a_call_starts_where_the_last_one_ended():
    job = "call i32 @accel_parallel(ptr %call, ptr @task, ptr %data, i64 %n, i64 %work)\n"
    task = f"""{NAP}
      %now = atomicrmw add ptr %data, i64 1 seq_cst
      %own = getelementptr i64, ptr %place, i64 1
      store i64 %now, ptr %own"""
    for jobs in 1, 2, 3:
        kernel(job * jobs + "ret i32 0", task)(times := np.zeros(33, np.int64), HEAVY, 32)
        assert (times[1] < times[8]) == (jobs != 2)


def test_many_threads_share_the_pool():
    count, arrays = parallel(COUNT), np.zeros((8, 1000), np.int64)
    threads = [
        threading.Thread(target=lambda a=a: [count(a, HEAVY) for _ in range(300)]) for a in arrays
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (arrays == 300).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_both_sides_of_a_fork_have_workers():
    sign, data = parallel(SIGN), np.zeros(200, np.int64)
    sign(data, HEAVY)
    if not (child := os.fork()):
        sign(data, HEAVY)
        os._exit(len(set(data)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
    sign(data, HEAVY)
    assert len(set(data)) == 4


def test_flags_of_workers_reach_the_caller_once():
    divide = parallel(f"""{NAP}
      %x = load double, ptr %place
      %y = fdiv double 1.0, %x
      store double %y, ptr %place""")
    data = np.ones(40)
    data[20] = 0
    assert divide(data, HEAVY)[2] == abi.FLAG_BITS["divide"]
    assert divide(np.ones(40), HEAVY)[2] == 0


def test_flags_can_be_set_exactly():
    set_flags = kernel("""call void @accel_set_flags(i32 15)
      %flags = trunc i64 %work to i32
      call void @accel_set_flags(i32 %flags)
      ret i32 0""")
    assert [set_flags(np.zeros(1), flags)[2] for flags in range(16)] == list(range(16))


@pytest.mark.parametrize("places", [None, 4])
def test_a_signal_stops_every_task(places):
    """In rounds, the caller's own turn ends, and it is left waiting for another thread's."""
    task = f"""{NAP}
      %ends = icmp eq i64 %i, {0 if places else -1}
      br i1 %ends, label %on, label %spin
    spin:
      %status = call i32 @accel_poll(ptr %call)
      %stop = icmp ne i32 %status, 0
      br i1 %stop, label %stopped, label %spin
    stopped:
      ret i32 1
    on:"""
    forever = parallel(task, places)
    # The timer's thread can run only if the kernel has dropped the GIL.
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        forever(np.zeros(8), HEAVY)
    assert parallel(COUNT)(np.zeros(8), HEAVY)[0] == 0


def test_idle_workers_sleep():
    parallel(COUNT)(np.zeros(64), HEAVY)
    time.sleep(0.1)
    before = time.process_time() - time.thread_time()
    time.sleep(0.3)
    assert time.process_time() - time.thread_time() - before < 0.15


ALLOCATE = """%block = call ptr @accel_allocate(ptr %call, i64 {size})
      %none = icmp eq ptr %block, null
      br i1 %none, label %failed, label %made
    failed:
      ret i32 -3
    made:
      %memory = load ptr, ptr %block
      store ptr %memory, ptr %place
      call void @accel_release(ptr %call, ptr %block)"""


@pytest.mark.parametrize("size", [0, 100, 1 << 20])
def test_scratch_is_aligned_and_reused_within_a_call(size):
    data = np.zeros(50, np.int64)
    parallel(ALLOCATE.format(size=size))(data)
    assert len(set(data)) == 1
    assert data[0] % 64 == 0


def test_large_scratch_is_reused_across_calls():
    allocate, data = parallel(ALLOCATE.format(size=50 << 20)), np.zeros((2, 1), np.int64)
    allocate(data[0])
    in_the_way = np.empty(57 << 20, np.uint8)
    allocate(data[1])
    assert data[0] == data[1] != in_the_way.ctypes.data


@pytest.mark.parametrize("size", [-8, 1 << 55, 2**63 - 1])
@pytest.mark.parametrize("work", [0, HEAVY])
def test_too_much_scratch_raises_memory_error(size, work):
    with pytest.raises(MemoryError):
        parallel(ALLOCATE.format(size=size))(np.zeros(8), work)


def make_results():
    """`work` turns of `u = new array`, noting where each one lies."""
    body = """%stride = alloca i64
      store i64 8, ptr %stride
      br label %turn
    turn:
      %i = phi i64 [0, %entry], [%next, %made]
      %old = phi ptr [null, %entry], [%new, %made]
      %new = call ptr @accel_allocate_array(ptr %call, i32 12, i32 1, ptr %n.cell, ptr %stride)
      %none = icmp eq ptr %new, null
      br i1 %none, label %failed, label %made
    failed:
      ret i32 -3
    made:
      call void @accel_release(ptr %call, ptr %old)
      %memory = load ptr, ptr %new
      %place = getelementptr i64, ptr %data, i64 %i
      store ptr %memory, ptr %place
      call i32 @accel_poll(ptr %call)
      %next = add i64 %i, 1
      %more = icmp slt i64 %next, %work
      br i1 %more, label %turn, label %out
    out:
      %array = call ptr @accel_export(ptr %call, ptr %new)
      store ptr %array, ptr %results
      call void @accel_release(ptr %call, ptr %new)
      ret i32 0"""
    return kernel(body, values=(DATA,))


def test_a_loop_alternates_between_two_result_arrays():
    make, places = make_results(), np.zeros(100, np.int64)
    tracemalloc.start()
    _, (result,), _ = make(places, 100, n=1 << 20)
    assert (result.shape, result.dtype, result.flags.owndata) == ((1 << 20,), np.float64, True)
    assert len(set(places)) == 2
    assert places[-1] == result.ctypes.data
    del result
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < 1 << 20
    assert 16 << 20 <= peak < 17 << 20


def test_too_large_a_result_raises_memory_error():
    with pytest.raises(MemoryError):
        make_results()(np.zeros(1), 1, n=1 << 55)


def test_a_borrowed_input_comes_back_as_itself():
    body = """%storage = call ptr @accel_borrow(ptr %call, ptr %arguments)
      call void @accel_retain(ptr %storage)
      call void @accel_release(ptr %call, ptr %storage)
      %array = call ptr @accel_export(ptr %call, ptr %storage)
      store ptr %array, ptr %results
      call void @accel_release(ptr %call, ptr %storage)
      ret i32 0"""
    data = np.zeros(3)
    assert kernel(body, values=(DATA,))(data)[1][0] is data
