"""The least time that memory allows a workload, from probes run just after it is timed.

The limit is the sum of two parts. Bytes read, and bytes written in place, move at the best rate
that any of a few streaming loops reaches on all cores. New results cost what it takes to allocate,
fill and free arrays of their sizes on all cores: that counts page faults exactly where the
allocator hands out fresh pages. `limit_without_faults` moves those bytes at the streaming rate.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bench.contenders import cores
from bench.sampling import wait_until_idle

# For each argument in turn, how often its bytes must pass between memory and the cores.
MEMORY_BOUND = {
    "multiply_add": (1, 1, 1),
    "softmax": (1,),
    "layer_norm": (1,),
    "column_zscore": (2,),  # no row of the result is known until every row has been read
    "unsharp_mask": (1,),
    "heat_step_3d": (1, 1),
    "mixed_layout": (1, 1, 1),
    "adam_step": (2, 1, 2, 2),
    "thomas_batched": (1, 1, 1, 1),
}

# Many operations for each byte, in work that can be shared out and is not BLAS's.
COMPUTE_BOUND = (
    "black_scholes",
    "haversine_matrix",
    "equation_of_state",
    "gelu",
    "kmeans_assign",
    "gray_gamma",
    "edges_and_corners",
    "escape_time",
    "nbody_leapfrog",
    "conv2d_direct",
)

# Each loop, and how many arrays' worth of bytes it moves.
_STREAMS = (
    (lambda a, b, c: a.max(), 1),
    (lambda a, b, c: np.copyto(b, a), 2),
    (lambda a, b, c: np.add(a, b, out=c), 3),
    (lambda a, b, c: np.add(a, b, out=a), 3),
)
_PROBE_BYTES = 128 << 20  # of each array: several times any last-level cache that we meet
_REPEATS = 4


def measure(name: str, args: Sequence[Any], result: Any, scale: float) -> dict[str, float]:
    moved = sum(n * arg.nbytes for n, arg in zip(MEMORY_BOUND[name], args, strict=False))
    parts = result if isinstance(result, tuple) else (result,)
    sizes = [part.nbytes for part in parts if isinstance(part, np.ndarray)]
    wait_until_idle()
    with ThreadPoolExecutor(threads := cores()) as pool:
        rate = _bandwidth(pool, threads, int(_PROBE_BYTES * min(scale, 1)))
        filling = _best(lambda: _fill_new(pool, threads, max(sizes))) if sizes else 0.0
    return {
        "bandwidth": rate,
        "moved_bytes": moved,
        "new_bytes": sum(sizes),
        "limit": moved / rate + filling,
        "limit_without_faults": (moved + sum(sizes)) / rate,
    }


def _bandwidth(pool: ThreadPoolExecutor, threads: int, nbytes: int) -> float:
    arrays = [np.ones((threads, max(nbytes // 8 // threads, 1)), np.int64) for _ in range(3)]
    return max(
        passes * arrays[0].nbytes / _best(lambda loop=loop: list(pool.map(loop, *arrays)))
        for loop, passes in _STREAMS
    )


def _fill_new(pool: ThreadPoolExecutor, threads: int, nbytes: int) -> None:
    shares = np.array_split(np.empty(nbytes, np.uint8), threads)
    list(pool.map(lambda share: share.fill(1), shares))


def _best(action: Callable[[], object]) -> float:
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)
