"""Time kernels on Dask arrays beside the same functions undecorated, on a local cluster.

"By hand" is the NumPy function under `map_blocks` or `map_overlap`, with the depth worked out.
The first two rows work on chunks that the workers hold, and leave their results there. The last
makes its data as it goes, several times more than all the workers may hold, and reduces it; there
the undecorated function is left out, since its graph has too many tasks to finish in minutes.
"""

import argparse
import logging
import sys
import time
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import accel
from accel.measuring.matching import difference
from bench.workloads.fused import equation_of_state

MEGABYTE = 10**6
WORKER_MEMORY = 600 * MEGABYTE  # for the last row
TIMES_THE_MEMORY = 3
CHUNK = (500, 4000)  # 16 MB
DEPTH = 3  # of the stencil chain


def blur(a):
    rows = a[:-2] + 2 * a[1:-1] + a[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def stencil_chain(image):
    """Blur, take the gradient's magnitude, and blur again."""
    g = blur(image)
    gx, gy = g[1:-1, 2:] - g[1:-1, :-2], g[2:, 1:-1] - g[:-2, 1:-1]
    return blur(np.sqrt(gx * gx + gy * gy))


def mean_edge_strength(image):
    return stencil_chain(image).mean()


def equation_of_state_by_hand(salt, temp, pres):
    return da.map_blocks(equation_of_state, salt, temp, pres, dtype=salt.dtype)


def stencil_chain_by_hand(image):
    options = {"depth": DEPTH, "boundary": "none", "trim": False, "meta": image._meta}
    chunks = [(sizes[0] - DEPTH, *sizes[1:]) for sizes in image.chunks]
    chunks = [(*sizes[:-1], sizes[-1] - DEPTH) for sizes in chunks]
    return image.map_overlap(stencil_chain, chunks=tuple(chunks), **options)


def ocean(scale: float) -> tuple[Any, ...]:
    rng, shape = da.random.default_rng(1), (max(1, round(10 * scale)) * 100, 200, 50)
    salt = rng.normal(34.8, 0.5, shape, chunks=(100, 200, 50))
    temp = rng.uniform(0, 25, shape, chunks=(100, 200, 50))
    return salt, temp, (5500 * np.linspace(0.02, 1, 50) ** 2).reshape(1, 1, 50)


def picture(size: float) -> Any:
    """Of about this many bytes, in bands of rows."""
    bands = max(2, round(size / (8 * CHUNK[0] * CHUNK[1])))
    return da.random.default_rng(2).random((bands * CHUNK[0], CHUNK[1]), chunks=CHUNK)


def cluster(workers: int, memory: int | None) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )


def seconds(function: Callable[..., Any], args: tuple[Any, ...], client: Client) -> float:
    """From the call until the workers hold the result, which is then dropped."""
    start = time.perf_counter()
    result = function(*args).persist()
    wait(result)
    elapsed = time.perf_counter() - start
    client.cancel(result)
    while any(key[0] == result.name for keys in client.has_what().values() for key in keys):
        time.sleep(0.01)  # or the next round would find its result ready
    return elapsed


def check(name: str, want: Any, got: Any) -> None:
    if problem := difference(want, got):
        sys.exit(f"{name}: {problem}")


def in_memory(function: Any, by_hand: Any, args: Any, client: Client, rounds: int) -> None:
    args = dask.persist(*args)
    wait(args)
    contenders = function, by_hand, accel.kernel(function, strict=True)
    want = function(*dask.compute(*args))
    for contender in contenders:  # which also warms up the workers
        check(function.__name__, want, contender(*args).compute())
    times = [[seconds(f, args, client) for f in contenders] for _ in range(rounds)]
    report(function.__name__, sum(a.nbytes for a in args), *np.min(times, axis=0))


def beyond_memory(size: float) -> None:
    name, small, large = mean_edge_strength.__name__, picture(0), picture(size)
    fast = accel.kernel(mean_edge_strength, strict=True)
    check(name, mean_edge_strength(small.compute()), fast(small).compute())
    results, times = [], []
    for contender in (lambda image: stencil_chain_by_hand(image).mean(), fast):
        start = time.perf_counter()
        results.append(contender(large).compute())
        times.append(time.perf_counter() - start)
    check(name, *results)
    report(name, large.nbytes, None, *times)


def report(name: str, size: int, plain: float | None, by_hand: float, fast: float) -> None:
    times = [f"{t:.2f}" if t else "-" for t in (plain, by_hand, fast)]
    gains = [f"{t / fast:.1f}x" if t else "-" for t in (plain, by_hand)]
    print_row(name, f"{size / MEGABYTE:,.0f}", *times, *gains)


def print_row(name: str, *cells: str) -> None:
    print(f"{name:19}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.on_dask", description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1.0, help="of the data (default 1)")
    parser.add_argument("--rounds", type=int, default=2, help="of which the best counts")
    options = parser.parse_args()
    workers, scale = options.workers, options.scale

    print(f"Dask {dask.__version__}; {workers} worker processes with one thread each")
    print_row("", "input MB", "plain s", "by hand s", "kernel s", "over plain", "over hand")
    with cluster(workers, None) as machines, Client(machines) as client:
        for function, by_hand, args in [
            (equation_of_state, equation_of_state_by_hand, ocean(scale)),
            (stencil_chain, stencil_chain_by_hand, [picture(192 * MEGABYTE * scale)]),
        ]:
            in_memory(function, by_hand, args, client, options.rounds)
    with cluster(workers, WORKER_MEMORY) as machines, Client(machines):
        beyond_memory(TIMES_THE_MEMORY * workers * WORKER_MEMORY * scale)
    print(f"For the last row, each worker was limited to {WORKER_MEMORY // MEGABYTE} MB.")


if __name__ == "__main__":
    main()
