"""Who is timed, and how each turns a workload into something to call."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import accel
from bench.suite import Workload

BASELINE, ACCEL, ONE_THREAD = "numpy", "accel", "accel-1-thread"
FAST_MATH = "accel-fastmath"  # beside the ports, since they use fast math too
PORTED_SETS = ("fused", "programs")
PEER_SETS = (*PORTED_SETS, "general", "applications")  # numba is given those two as they stand


class Refused(Exception):
    """A peer has no way to express this workload."""


@dataclass(frozen=True)
class Entry:
    """One contender's form of one workload. Only `call` is timed."""

    call: Callable[..., Any]
    convert: Callable[[Sequence[Any]], Sequence[Any]] = tuple  # NumPy's arguments to its own
    # Given what `call` returned and NumPy's arguments: the result, with any writes copied back.
    collect: Callable[[Any, Sequence[Any]], Any] = lambda result, args: result
    setting: Callable[[], AbstractContextManager[Any]] = nullcontext  # in force during calls
    port: bool = False


def cores() -> int:
    from lower.cpu.system import usable_cores

    return usable_cores()


def _accel(
    workload: Workload, args: Sequence[Any], setting: Any = nullcontext, fastmath: bool = False
) -> Entry:
    call = accel.kernel(workload.function, strict=workload.compiles_whole, fastmath=fastmath)
    return Entry(call, setting=setting)


@contextmanager
def _one_thread() -> Iterator[None]:
    accel.set_num_threads(1)
    try:
        yield
    finally:
        accel.set_num_threads(None)


def import_peer(name: str) -> ModuleType:
    return import_module(f"bench.peers.with_{PEERS[name]}")


def _peer(name: str, workload: Workload, args: Sequence[Any], **options: Any) -> Entry:
    return import_peer(name).prepare(workload, args, **options)


# Each peer, and the library that it needs.
PEERS = {
    "numba": "numba",
    "numba-parallel": "numba",
    "jax": "jax",
    "torch": "torch",
    "numexpr": "numexpr",
    "halide": "halide",
}

CONTENDERS: dict[str, Callable[[Workload, Sequence[Any]], Entry]] = {
    BASELINE: lambda workload, args: Entry(workload.function),
    ACCEL: _accel,
    ONE_THREAD: partial(_accel, setting=_one_thread),
    FAST_MATH: partial(_accel, fastmath=True),
    **{name: partial(_peer, name) for name in PEERS},
    "numba-parallel": partial(_peer, "numba", parallel=True),
}


def is_installed(peer: str) -> bool:
    return find_spec(PEERS[peer]) is not None


def configure_peers(cache: Path) -> None:
    """Give the peers our cores, and a folder for compiled code. They read this when imported."""
    for name in ("NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS", "HL_NUM_THREADS"):
        os.environ[name] = str(cores())
    for name in ("NUMBA_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        os.environ[name] = str(cache / name.partition("_")[0].lower())
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or its pool starts up beside the timing
