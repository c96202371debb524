"""Every call into llvmlite. Importing this loads LLVM, so import it only when code is needed."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import llvmlite.binding as binding

from lower.cpu import system
from lower.locks import COMPILER, HELD_ACROSS_FORK
from lower.target import Target

_STACK_BYTES = 16 * 2**20  # code generation recurses

# The garbage collector frees LLVM's objects from any thread, under llvmlite's own lock.
with COMPILER:
    HELD_ACROSS_FORK.append(binding.ffi.lib._lock._lock)


def describe_host() -> tuple[str, str]:
    """The CPU's name and its features."""
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return binding.get_host_cpu_name(), features


def translate(text: str, target: Target, level: int, assembly: bool = False) -> Any:
    """Object code, or assembly text. Invalid source raises RuntimeError."""
    with COMPILER:
        machine = _machine(target.triple, target.cpu, target.features, level)
        with _prepared(text, target, machine) as module:
            return machine.emit_assembly(module) if assembly else machine.emit_object(module)


def translate_beside(text: str, target: Target, level: int, chore: Callable[[], object]) -> bytes:
    """Object code, generated on another thread while this one does a chore, which may use LLVM.

    The other thread ends before this returns, so a fork never meets it.
    """
    with COMPILER:
        machine = _machine(target.triple, target.cpu, target.features, level, beside=True)
        with _prepared(text, target, machine) as module:
            code: list[bytes] = []
            with _running(lambda: code.extend(_emit_unlocked(machine, module))):
                chore()
            return code[0] if code else bytes(machine.emit_object(module))


@contextmanager
def _running(work: Callable[[], None]) -> Iterator[None]:
    """Do the work on another thread, if one can be had. Once the block ends it does not run."""
    turn, is_wanted = threading.RLock(), True

    def run() -> None:
        with turn:
            if is_wanted:
                work()

    thread = threading.Thread(target=run, name="accel compiler")
    usual = threading.stack_size(_STACK_BYTES)
    try:
        try:
            with suppress(RuntimeError):
                thread.start()
        finally:
            threading.stack_size(usual)
        yield
    finally:
        interruption = None
        while is_wanted:  # not even Ctrl-C may let the caller free what the work is using
            try:
                with turn:
                    is_wanted = False
            except BaseException as error:
                interruption = error
        if thread.is_alive():
            thread.join()
        if interruption:
            raise interruption


def _emit_unlocked(machine: Any, module: Any) -> list[bytes]:
    """`[machine.emit_object(module)]` without llvmlite's lock on all of LLVM; [] if that fails.

    Threads that share neither a context nor a machine need no lock.
    """
    lib = binding.ffi.lib
    emit = getattr(lib.LLVMPY_TargetMachineEmitToMemory, "_cfn", None)
    with binding.ffi.OutputString() as error:
        if not (buffer := emit and emit(machine, module, 1, error)):
            return []
    code = ctypes.string_at(lib.LLVMPY_GetBufferStart(buffer), lib.LLVMPY_GetBufferSize(buffer))
    lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return [code]


@contextmanager
def _prepared(text: str, target: Target, machine: Any) -> Iterator[Any]:
    # A context never frees its types and constants, so each module gets its own.
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple = target.triple
        module.data_layout = str(machine.target_data)
        module.verify()  # code generation aborts the process on invalid IR
        _simplify(module, machine)
        yield module


def _simplify(module: Any, machine: Any) -> None:
    """Lowering has done the optimising. Passes that merge branches or combine instructions are
    left out: they evaluate operations early or not at all, which changes floating-point flags.
    """
    with (
        binding.create_pipeline_tuning_options(speed_level=0) as options,
        binding.create_pass_builder(machine, options) as builder,
        binding.create_new_module_pass_manager() as passes,
    ):
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.run(module, builder)


@cache
def _machine(triple: str, cpu: str, features: str, level: int, beside: bool = False) -> Any:
    """`beside` gives a second one, for the other thread."""
    if triple == system.TRIPLE:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.initialize_native_asmparser()
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    # For Windows LLVM uses no table of addresses, so only absolute ones reach outside data.
    addresses, model = ("static", "large") if "windows" in triple else ("pic", "small")
    return binding.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=level, reloc=addresses, codemodel=model
    )
