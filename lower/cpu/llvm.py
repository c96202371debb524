"""Every call into llvmlite. Importing this loads LLVM, so import it only when code is needed."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from functools import cache
from typing import Any

import llvmlite.binding as binding

from lower.locks import COMPILER, HELD_ACROSS_FORK
from lower.target import Target

_library_numbers = itertools.count()

# The garbage collector frees LLVM's objects from any thread, under llvmlite's own lock.
with COMPILER:
    HELD_ACROSS_FORK.append(binding.ffi.lib._lock._lock)


def describe_host() -> tuple[str, str, str]:
    """The triple, the CPU's name and its features."""
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


def translate(text: str, target: Target, level: int, assembly: bool = False) -> Any:
    """Object code, or assembly text. Invalid source raises RuntimeError."""
    with COMPILER:
        machine = _machine(target.triple, target.cpu, target.features, level)
        # A context never frees its types and constants, so each module gets its own.
        with binding.create_context() as context, binding.parse_assembly(text, context) as module:
            module.triple = target.triple
            module.data_layout = str(machine.target_data)
            module.verify()  # code generation aborts the process on invalid IR
            _simplify(module, machine)
            return machine.emit_assembly(module) if assembly else machine.emit_object(module)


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
def _machine(triple: str, cpu: str, features: str, level: int) -> Any:
    if triple.split("-")[0] == binding.get_process_triple().split("-")[0]:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.initialize_native_asmparser()
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=level, reloc="pic", codemodel="small"
    )


@cache
def _linker() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.create_lljit_compiler(suppress_errors=True)


class OrcLibrary:
    """Object code linked by ORC. It is unmapped when this object dies."""

    def __init__(self, code: bytes, symbols: Mapping[str, int]) -> None:
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in symbols.items():
            builder.import_symbol(name, address)
        with COMPILER:
            self._name = f"accel{next(_library_numbers)}"
            self._trackers = [builder.link(_linker(), self._name)]

    def address(self, name: str) -> int:
        with COMPILER:
            self._trackers.append(_linker().lookup(self._name, name))
            return int(self._trackers[-1][name])
