"""Calls that run on a GPU. This is imported only when a call needs one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

from accel.caching import disk_cache
from accel.caching.compiler import Compiler, log_lowering
from accel.errors import GpuUnavailableError
from accel.interop.library import original
from accel.serving import transfers
from accel.serving.variants import MISSED, NEEDS_PYTHON, compiler_failure
from lower.cuda import driver, host, toolchain
from lower.cuda.device import KernelSource
from lower.cuda.pipeline import lower_for_cuda
from lower.locks import COMPILER
from tracer.ir import interpreter
from tracer.ir.program import MISS, RERUN, UNDO
from tracer.ir.walk import may_undo
from tracer.traces import replay
from tracer.traces.sources import Argument
from tracer.traces.trace import Trace

NUMBA_CUDA = "0.30."  # the releases whose private functions the toolchain calls
_INSTALL = 'pip install ".[cuda13]" in a clone of accel, or ".[cuda12]" for CUDA 12'


@functools.cache
def require_toolchain() -> tuple[str, str]:
    """Its versions, read without importing numba, which a process with a warm cache never needs."""
    try:
        versions = metadata.version("numba-cuda"), metadata.version("numba")
    except metadata.PackageNotFoundError:
        raise GpuUnavailableError(f"running on a GPU needs numba-cuda: {_INSTALL}") from None
    if not versions[0].startswith(NUMBA_CUDA):
        raise GpuUnavailableError(
            f"running on a GPU needs numba-cuda {NUMBA_CUDA}x, not {versions[0]}: {_INSTALL}"
        )
    return versions


def require_gpu() -> None:
    require_toolchain()
    try:
        driver.gpu(driver.current_ordinal())
    except driver.DriverError as error:
        raise GpuUnavailableError(
            f"no GPU can be used: {error}. It takes an NVIDIA GPU and a driver for CUDA 12 or "
            'later (https://www.nvidia.com/drivers); without them, use device="auto"'
        ) from None


class _CompileError(RuntimeError):
    """Kernels are compiled as they are first launched, so this can arise within a call."""


class OnGpu:
    """A variant. It moves arrays there and back, unless they are on a GPU already."""

    def __init__(
        self,
        function: Callable[..., Any],
        trace: Trace,
        compiler: Compiler,
        give_up: Callable[[str], object],
    ) -> None:
        require_toolchain()
        self.trace, self.guards = trace, trace.guards
        self.program = lower_for_cuda(trace.program)
        log_lowering(function.__qualname__, self.program.lowered)
        self._function, self._compiler, self._give_up = function, compiler, give_up
        self._image = functools.cache(self._find_image)
        self._is_broken = False
        self._library = trace.dialect if trace.dialect and trace.dialect.gpu is not None else None
        by_func = {g.func: g for g in self.guards.arrays}
        self._inputs = [by_func[func] for func in trace.program.inputs]
        self._may_undo = may_undo(trace.program.body)

    def run(self, binding: replay.Binding, watched: int) -> Any:
        if self._is_broken:
            return NEEDS_PYTHON
        program = self.trace.program
        inputs, parameters = binding.inputs(program), binding.parameters(program)
        try:
            if self._library:
                return self._in_place(binding, inputs, parameters)
            return self._there_and_back(binding, inputs, parameters)
        except _CompileError as error:
            if self._library and any(guard.writeable for guard in self._inputs):
                self._is_broken = True
                raise  # earlier kernels may have written, so the call cannot start again
            self._give_up(str(error))
            self._is_broken = True
            return NEEDS_PYTHON

    def _in_place(self, binding: replay.Binding, inputs: Sequence[Any], parameters: Any) -> Any:
        assert self._library
        with self._library.stream([binding.value(original(g)) for g in self._inputs]) as device:
            device.image_of = self._image
            addresses = [view.__array_interface__["data"][0] for view in inputs]
            written = [a for a, guard in zip(inputs, self._inputs, strict=True) if guard.writeable]
            restore = transfers.save(device, written if self._may_undo else ())
            code, values = host.run(self.program, device, addresses, parameters)
            if code == UNDO:
                restore()
            if code in (RERUN, UNDO) and not self._library.has_arithmetic:
                self._raise_as_numpy_would(binding, device, inputs)
            return self._finish(binding, inputs, code, values)

    def _raise_as_numpy_would(
        self, binding: replay.Binding, device: driver.Stream, inputs: Sequence[Any]
    ) -> None:
        """A check failed, and the library cannot rerun the call to say how. NumPy can on copies."""
        sources = [original(guard) for guard in self._inputs]
        if not all(isinstance(source, Argument) for source in sources):
            return
        copies = {}
        for source, view in zip(sources, inputs, strict=True):
            copies[id(binding.value(source))] = transfers.copy_of(device, view)
        args = [copies.get(id(value), value) for value in binding.args]
        kwargs = {name: copies.get(id(value), value) for name, value in binding.kwargs.items()}
        self._function(*args, **kwargs)

    def _there_and_back(
        self, binding: replay.Binding, inputs: Sequence[Any], parameters: Any
    ) -> Any:
        if not interpreter.holds(self.trace.program.requires, binding.numbers):
            return MISSED  # before anything is copied
        with driver.Stream(driver.current_ordinal()) as device:
            device.image_of = self._image
            addresses, allocations = transfers.upload(device, inputs)
            written = [
                (array, address, transfers.copy_of(device, array, address))
                for guard, array, address in zip(self._inputs, inputs, addresses, strict=True)
                if guard.writeable
            ]
            code, values = host.run(self.program, device, addresses, parameters)
            for array, address, before in written if code >= 0 else ():
                transfers.download_changes(device, array, address, before)
            results = {v for v in values if isinstance(v, host.Result)}
            fetched = {id(result): transfers.download(device, result) for result in results}
            for memory in allocations:
                device.free(memory)
        return self._finish(binding, inputs, code, [fetched.get(id(v), v) for v in values])

    def _finish(
        self, binding: replay.Binding, inputs: Sequence[Any], code: int, values: Any
    ) -> Any:
        if code < 0:
            return MISSED if code == MISS else NEEDS_PYTHON
        values = [inputs[v.position] if isinstance(v, host.Input) else v for v in values]
        return replay.build(self.trace.results[code], values, binding)

    def _find_image(self, kernel: KernelSource, capability: tuple[int, int]) -> bytes:
        with COMPILER:
            try:
                return self._load_or_compile(kernel, capability)
            except Exception as error:
                raise _CompileError(compiler_failure(error)) from error

    def _load_or_compile(self, kernel: KernelSource, capability: tuple[int, int]) -> bytes:
        options = self._compiler.options
        details = kernel.name, kernel.threads, kernel.signature, capability, options.fastmath
        tools = *require_toolchain(), toolchain.version()
        key = disk_cache.key("cubin", kernel.source, repr((details, tools)))
        found: bytes | None = disk_cache.load(key) if options.cache else None
        if found:
            self._compiler.disk_hits += 1
            return found
        image = toolchain.image(kernel, capability, options.fastmath)
        self._compiler.compiles += 1
        if options.cache:
            disk_cache.store(key, image)
        return image
