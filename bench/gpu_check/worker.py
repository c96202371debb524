"""`worker PART SCALE NAME...` prints the outcome for each name. It stops after one that fails."""

import json
import os
import sys
import traceback
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

import numpy as np

import accel
from accel.measuring.timing import format_seconds, run_on_copy
from accel.serving.gpu import require_gpu
from bench import gpu, sampling
from bench.contenders import ACCEL
from bench.gpu_check import array_cases
from bench.gpu_check.jobs import FAILED, MARK, PASSED, SKIPPED
from bench.peers.porting import with_globals
from bench.suite import WORKLOADS
from lower.cuda import driver, toolchain

STAND_IN = os.environ.get("ACCEL_TEST_GPU") == "stand-in"
SECONDS = 1e-6 if STAND_IN else 0.2  # for which each thing is timed
CHECKED_SCALE = 0.03


def machine(name: str, scale: float) -> tuple[str, str]:
    require_gpu()
    capability = driver.gpu(driver.current_ordinal()).capability
    words = "compute capability {}.{}, CUDA {}.{}".format(*capability, *toolchain.version())
    speed = f"a copy moves {_bandwidth() / 1e9:.0f} GB/s"
    return PASSED, f"{words}, {'a stand-in, so no time means anything' if STAND_IN else speed}"


def check(name: str, scale: float) -> tuple[str, str]:
    """With NumPy's arrays, copied there and back."""
    workload = WORKLOADS[name]
    fast = accel.kernel(workload.function, device="cuda", strict=workload.compiles_whole)
    args = workload.inputs(min(scale, CHECKED_SCALE))
    want = run_on_copy(workload.function, args, {})
    wrong = run_on_copy(fast, args, {}).difference_from(want)
    return (FAILED, wrong) if wrong else (PASSED, "")


def arrays(name: str, scale: float) -> tuple[str, str]:
    library, case = name.split()
    if (found := array_cases.arrays_of(library)) is None:
        return SKIPPED, f"no {library} for a GPU is installed"
    plain = array_cases.CASES[case]
    function = with_globals(plain, xp=array_cases.namespace_of(library))
    side = max(int(2048 * scale**0.5), 16)
    args = tuple(np.random.default_rng(0).random((2, side, side), np.float32))
    want = run_on_copy(plain, args, {})

    def seconds(function: object) -> str:
        entry = gpu.on_arrays(function, *found, gpu.wait)
        sampling.checked_call(entry, args, want)
        call = sampling.Call(entry, args, want.changed(args, {}))
        return format_seconds(gpu.median(call.time, SECONDS))

    text = f"accel {seconds(accel.kernel(function, strict=True))}"
    with suppress(Exception):  # numba's arrays have no arithmetic
        text += f", undecorated {seconds(function)}"
    return PASSED, text


def speed(name: str, scale: float) -> tuple[str, str]:
    return _timed(name, scale, [ACCEL])


def peers(name: str, scale: float) -> tuple[str, str]:
    installed = [peer for peer in gpu.CONTENDERS if peer != ACCEL and find_spec(peer)]
    return _timed(name, scale, [ACCEL, *installed]) if installed else (SKIPPED, "none is installed")


def _timed(name: str, scale: float, contenders: list[str]) -> tuple[str, str]:
    row = gpu.measure(WORKLOADS[name], contenders, scale, SECONDS)
    if isinstance(row[ACCEL], str):
        return FAILED, row[ACCEL]
    share = f"{row['bytes'] / row[ACCEL] / _bandwidth():.0%} of a copy's bandwidth"
    times = [f"{c} {format_seconds(row[c])}" for c in contenders if isinstance(row[c], float)]
    errors = [f"{c}: {row[c]}" for c in contenders if isinstance(row[c], str)]
    return PASSED, "\n".join([", ".join([*times, share]), *errors])


@cache
def _bandwidth() -> float:
    return gpu.copy_bandwidth(gpu.COPY_BYTES, SECONDS)


PARTS = {part.__name__: part for part in (machine, check, arrays, speed, peers)}


def main(part: str, scale: str, *names: str) -> None:
    if STAND_IN:
        from tests.support.cuda.stand_in import install

        install()
    for name in names:
        try:
            status, text = PARTS[part](name, float(scale))
        except accel.GpuUnavailableError as error:
            status, text = FAILED, str(error)
        except Exception:
            status, text = FAILED, traceback.format_exc(limit=-8)
        print(f"\n{MARK}{json.dumps([name, status, text])}")
        if status == FAILED:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
