"""Check workloads on a GPU against NumPy, then time them beside the peers that are installed.

Arrays are on the GPU beforehand, and each call is waited for. The share of copy bandwidth counts
the bytes that a workload must read and write, against those of a large device-to-device copy.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import accel
from accel.measuring.timing import format_seconds, run_on_copy
from accel.serving.gpu import require_gpu
from bench import options, sampling, suite
from bench.contenders import ACCEL, Entry
from bench.gpu_check import array_cases
from bench.peers.porting import with_globals
from bench.roofline import MEMORY_BOUND
from bench.suite import Workload
from lower.cuda import driver

COPY_BYTES = 1 << 30  # far more than any GPU's cache
_FEWEST_SAMPLES = 5


def _mapped(convert: Callable[[Any], Any], kind: type, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(_mapped(convert, kind, item) for item in value)
    if isinstance(value, dict):
        return {key: _mapped(convert, kind, item) for key, item in value.items()}
    return convert(value) if isinstance(value, kind) else value


def on_arrays(function: Any, put: Any, get: Any, wait: Callable[[], Any]) -> Entry:
    """A function of some library's GPU arrays, which `put` makes and `get` turns into NumPy's."""
    kind = type(put(np.zeros(1)))

    def call(*args: Any) -> Any:
        result = function(*args)
        wait()
        return result, args

    def collect(outcome: Any, args: Sequence[Any]) -> Any:
        result, written = _mapped(get, kind, outcome)
        for array, contents in zip(args, written, strict=True):
            if isinstance(array, np.ndarray):
                array[...] = contents
        return result

    return Entry(call, partial(_mapped, put, np.ndarray), collect)


def wait() -> None:
    with driver.Stream(driver.current_ordinal()) as stream:
        stream.synchronize()


def _dense(array: Any) -> Any:
    return array if array.flags.forc else np.ascontiguousarray(array)


def _accel(workload: Workload, args: Sequence[Any]) -> Entry:
    put, get = array_cases.arrays_of("numba")
    return on_arrays(
        accel.kernel(workload.function, strict=True), lambda a: put(_dense(a)), get, wait
    )


def _cupy(workload: Workload, args: Sequence[Any]) -> Entry:
    import cupy

    return on_arrays(with_globals(workload.function, np=cupy), cupy.asarray, cupy.asnumpy, wait)


def _jax(workload: Workload, args: Sequence[Any]) -> Entry:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the others need memory too
    from bench.peers import with_jax

    with_jax.jax.config.update("jax_platforms", "cuda")
    return with_jax.prepare(workload, tuple(args))


def _torch(workload: Workload, args: Sequence[Any]) -> Entry:
    import torch

    from bench.peers.with_torch import PORTS, compiled

    function = PORTS.get(workload.name) or compiled(torch.compiler.wrap_numpy(workload.function))

    def call(*args: Any) -> Any:
        with torch.device("cuda"):
            return function(*args)

    return on_arrays(call, lambda a: torch.from_numpy(a).cuda(), lambda a: a.cpu().numpy(), wait)


CONTENDERS = {ACCEL: _accel, "cupy": _cupy, "jax": _jax, "torch": _torch}


def median(once: Callable[[], float], seconds: float) -> float:
    times, end = [], time.perf_counter() + seconds
    while len(times) < _FEWEST_SAMPLES or time.perf_counter() < end:
        times.append(once())
    return statistics.median(times)


def copy_bandwidth(size: int, seconds: float) -> float:
    """Bytes read and written in a second."""
    with driver.Stream(driver.current_ordinal()) as stream:
        source, destination = stream.allocate(size), stream.allocate(size)

        def once() -> float:
            start = time.perf_counter()
            stream.copy_within_device(destination.address, source.address, size)
            stream.synchronize()
            return time.perf_counter() - start

        return 2 * size / median(once, seconds)


def _moved_bytes(name: str, args: Sequence[Any], result: Any) -> int:
    """Where nothing more is known, each argument is taken to be read once."""
    sizes: list[int] = []
    for passes, arg in zip(MEMORY_BOUND.get(name, [1] * len(args)), args, strict=False):
        _mapped(lambda array, n=passes: sizes.append(n * array.nbytes), np.ndarray, arg)
    _mapped(lambda array: sizes.append(array.nbytes), np.ndarray, result)
    return sum(sizes)


def measure(
    workload: Workload, names: Iterable[str], scale: float, seconds: float
) -> dict[str, Any]:
    """For each contender its median seconds, or why it has none."""
    args = workload.inputs(scale)
    want = run_on_copy(workload.function, args, {})
    row: dict[str, Any] = {"bytes": _moved_bytes(workload.name, args, want.result)}
    for name in names:
        try:
            entry = CONTENDERS[name](workload, args)
            sampling.checked_call(entry, args, want, exact_types=False)
            row[name] = median(sampling.Call(entry, args, want.changed(args, {})).time, seconds)
        except Exception as error:
            row[name] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
    return row


def _times(row: dict[str, Any]) -> dict[str, float]:
    return {name: row[name] for name in CONTENDERS if isinstance(row.get(name), float)}


def format_row(name: str, row: dict[str, Any], bandwidth: float) -> str:
    times = _times(row)
    cells = [format_seconds(times[c]) if c in times else "-" for c in CONTENDERS]
    share = f"{row['bytes'] / times[ACCEL] / bandwidth:.0%}" if ACCEL in times else "-"
    mark = "*" if name in MEMORY_BOUND else ""
    failures = [f"\n    {c}: {row[c]}" for c in CONTENDERS if c in row and c not in times]
    return f"{name:22}{''.join(f'{cell:>10}' for cell in (*cells, share))}{mark}{''.join(failures)}"


def summary(rows: dict[str, dict[str, Any]]) -> str:
    timed = [times for times in map(_times, rows.values()) if ACCEL in times]
    ratios = [min(t[c] for c in t if c != ACCEL) / t[ACCEL] for t in timed if len(t) > 1]
    lines = [f"accel matches NumPy on {len(timed)} of {len(rows)}; * is memory-bound (aim: 85%)"]
    if ratios:
        speed = statistics.geometric_mean(ratios)
        lines.append(f"geomean over {len(ratios)}: {speed:.2f}x the speed of the fastest peer")
    return "\n".join(lines)


def main() -> int:
    parser = options.new_parser("python -m bench.gpu", __doc__)
    add, positive = parser.add_argument, options.positive
    add("--scale", type=positive, default=2.0, help="multiplies the work in each")
    add("--seconds", type=positive, default=0.2, help="least time to sample each")
    add("--minutes", type=positive, default=5.0, help="after this long, peers are left out")
    given = options.parse(parser)
    try:
        require_gpu()
    except accel.GpuUnavailableError as error:
        parser.exit(2, f"{error}\n")
    out, deadline = options.table_stream(given), time.monotonic() + 60 * given.minutes
    installed = [name for name in CONTENDERS if name == ACCEL or find_spec(name)]
    bandwidth = copy_bandwidth(COPY_BYTES, given.seconds)
    rows: dict[str, dict[str, Any]] = {}
    print(f"A copy moves {bandwidth / 1e9:.0f} GB/s. Installed: {', '.join(installed)}", file=out)
    print(f"{'':22}{''.join(f'{name:>10}' for name in (*CONTENDERS, 'of copy'))}", file=out)
    for workload in given.workloads if given.names else suite.select(["fused"]):
        names = installed if time.monotonic() < deadline else [ACCEL]
        rows[workload.name] = measure(workload, names, given.scale, given.seconds)
        print(format_row(workload.name, rows[workload.name], bandwidth), file=out, flush=True)
    print(summary(rows), file=out)
    options.save(given, {"copy_bandwidth": bandwidth, "scale": given.scale, "workloads": rows})
    return int(any(ACCEL not in _times(row) for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
