"""Threads and processes."""

import multiprocessing
import pickle
import threading
import warnings

from tests.support.hazards.cases import must_compile
from tests.support.hazards.data import N, eighths, positives


def _importable(x):
    return x * 3.0 + 1.0


@must_compile
def test_concurrent_threads(wrap):
    """Threads that make the first call together each get their own results."""

    def f(x):
        y = x * 2 + 1
        return y - y.min()

    f = wrap(f)
    barrier, results = threading.Barrier(4), [None] * 4

    def work(k):
        x = eighths(k, 20 * N, "f4" if k % 2 else "f8")
        barrier.wait(60)
        results[k] = [f(x * turn) for turn in range(1, 6)]

    threads = [threading.Thread(target=work, args=(k,), daemon=True) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    return tuple(results)


@must_compile
def test_call_in_forked_child(wrap):
    """After large calls in the parent, a forked child can call and specialise too."""

    def f(x):
        return (x * 2 + 1).max()

    f = wrap(f)
    x = eighths(0, 1_000_000)
    parent = f(x), f(x)
    if "fork" not in multiprocessing.get_all_start_methods():
        return parent
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send((float(f(x)), float(f(x.astype("f4"))))))
    with reader, writer, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child.start()
        child.join(15)
        answer = reader.recv() if reader.poll() else "no answer"
    if child.is_alive():
        child.kill()
        child.join()
    return parent, answer, f(x)


@must_compile
def test_pickle_round_trip(wrap):
    """A decorated module-level function pickles, before and after its first call."""
    global _importable
    saved = _importable
    try:
        f = _importable = wrap(saved)
        x = positives(0)
        before = pickle.loads(pickle.dumps(f))(x)
        return before, f(x), pickle.loads(pickle.dumps(f))(x)
    finally:
        _importable = saved
