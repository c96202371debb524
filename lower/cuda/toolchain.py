"""From a kernel's Python source to LLVM, PTX and a cubin. None of it needs a GPU or a driver.

numba-cuda is imported on first use, so a process that finds its cubins on disk never loads it.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from lower.cuda.device import POINTER, KernelSource
from lower.locks import COMPILER
from tracer.ir.records import record

Capability = tuple[int, int]
DEFAULT_CAPABILITY = (9, 0)


@record(frozen=True)
class Binary:
    """A kernel as machine code, and what the assembler said of it."""

    cubin: bytes
    entry: str
    registers: int  # per thread
    spilled_bytes: int  # stored or loaded
    stack_bytes: int  # local arrays, libdevice's included
    shared_bytes: int  # static; for sm_90 and later it counts 1 KiB that the system reserves


def llvm(kernel: KernelSource) -> str:
    """The module that numba-cuda hands to NVVM. Its entry point has the kernel's name."""
    return _llvm(kernel.source, kernel.name, kernel.signature, kernel.threads)


def ptx(
    kernel: KernelSource, capability: Capability = DEFAULT_CAPABILITY, fastmath: bool = False
) -> str:
    """`fastmath` lets a product and a sum contract into one FMA, and changes nothing else."""
    from numba.cuda.cudadrv import nvvm

    major, minor = capability
    with COMPILER:
        text = nvvm.compile_ir(llvm(kernel), arch=f"compute_{major}{minor}", opt=3, fma=fastmath)
    return str(text.decode().strip("\0").strip()) + "\n"


def binary(
    kernel: KernelSource, capability: Capability = DEFAULT_CAPABILITY, fastmath: bool = False
) -> Binary:
    return assemble(ptx(kernel, capability, fastmath), kernel.name, capability)


def image(kernel: KernelSource, capability: Capability, fastmath: bool = False) -> bytes:
    """What the driver loads: a cubin, or for a GPU newer than the toolkit, PTX to compile."""
    known = capabilities()
    if capability in known:
        return binary(kernel, capability, fastmath).cubin
    if capability < min(known):
        raise ValueError(
            "CUDA {}.{} does not support this GPU, of compute capability {}.{}: try the extra "
            "cuda12".format(*version(), *capability)
        )
    return ptx(kernel, max(c for c in known if c < capability), fastmath).encode() + b"\0"


@cache
def version() -> tuple[int, int]:
    """The toolkit's."""
    from cuda.bindings import nvjitlink

    major, minor = nvjitlink.version()
    return major, minor


@cache
def capabilities() -> frozenset[Capability]:
    """Those that the toolkit compiles for. NVVM cannot be asked, but NVRTC is built on it."""
    from cuda.bindings import nvrtc

    return frozenset(divmod(number, 10) for number in nvrtc.nvrtcGetSupportedArchs()[1])


def assemble(text: str, entry: str, capability: Capability) -> Binary:
    """Run ptxas, as nvJitLink has it. It contracts only what the PTX leaves open."""
    from cuda.bindings import nvjitlink

    major, minor = capability
    options = [f"-arch=sm_{major}{minor}", "-Xptxas=-v", "-verbose", "-no-cache"]
    source = text.encode() + b"\0"
    with COMPILER:
        linker = nvjitlink.create(len(options), options)
        try:
            nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), entry)
            nvjitlink.complete(linker)
            cubin = _fetch(linker, nvjitlink.get_linked_cubin_size, nvjitlink.get_linked_cubin)
            log = _fetch(linker, nvjitlink.get_info_log_size, nvjitlink.get_info_log).decode()
        except nvjitlink.nvJitLinkError as error:
            said = _fetch(linker, nvjitlink.get_error_log_size, nvjitlink.get_error_log)
            error.add_note(said.decode().strip("\0"))
            raise
        finally:
            nvjitlink.destroy(linker)

    def figures(pattern: str) -> list[int]:
        return [int(found) for found in re.findall(pattern, log)]

    return Binary(
        cubin,
        entry,
        registers=max(figures(r"Used (\d+) registers")),
        spilled_bytes=sum(figures(r"(\d+) bytes spill")),
        stack_bytes=max(figures(r"(\d+) bytes stack frame")),
        shared_bytes=max(figures(r"(\d+) bytes smem"), default=0),
    )


def _fetch(linker: int, size_of: Any, copy_out: Any) -> bytes:
    buffer = bytearray(size_of(linker))
    if buffer:
        copy_out(linker, buffer)
    return bytes(buffer)


def _import_numba() -> None:
    """One module of numba-cuda's mentions `np.row_stack`, which NumPy 2.5 removed."""
    if "row_stack" not in vars(np):
        vars(np)["row_stack"] = np.vstack
        try:
            import_module("numba.cuda.np.arrayobj")
        finally:
            del vars(np)["row_stack"]


@lru_cache(maxsize=256)
def _llvm(source: str, name: str, signature: tuple[str, ...], threads: int) -> str:
    with COMPILER:
        _import_numba()
    from numba import types
    from numba.cuda.compiler import _compile_pyfunc_with_fixup  # private, hence the version pin
    from numba.cuda.core.compiler_lock import global_compiler_lock

    arguments = [
        types.CPointer(types.uint8) if kind == POINTER else getattr(types, kind)
        for kind in signature
    ]
    namespace: dict[str, Any] = {"__name__": "accel_generated"}
    with COMPILER, global_compiler_lock:
        exec(compile(source, f"<accel {name}>", "exec"), namespace)
        library, _ = _compile_pyfunc_with_fixup(
            namespace[name],
            types.void(*arguments),
            debug=False,
            opt=True,
            device=False,
            abi="numba",
            cc=DEFAULT_CAPABILITY,  # only NVVM's output depends on it
            launch_bounds=threads,
        )
        return _one_module(library).replace(f'@"{library._entry_name}"', f'@"{name}"')


def _one_module(library: Any) -> str:
    modules: list[str] = library.llvm_strs
    if len(modules) != 1:
        raise ValueError("a kernel must be flat: this one calls a function that numba compiles")
    return modules[0]
