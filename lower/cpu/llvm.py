"""Every call into LLVM. Importing this loads it, so import it only when code is needed.

We call llvmlite's library, not its `binding` package. That takes longer to import than a small
kernel takes to compile, and lets only one thread at a time into LLVM. Threads that share neither
a context nor a machine need no lock.
"""

from __future__ import annotations

import ctypes
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_bool, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from typing import Any

from llvmlite import utils

from lower.cpu import system
from lower.target import Target

_REF, _TEXT, _OUT = c_void_p, c_char_p, ctypes.POINTER(c_char_p)
# The result and the parameters of each function, by its name less "LLVMPY_".
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "ContextCreate": (_REF,),
    "ContextDispose": (None, _REF),
    "CopyStringRepOfTargetData": (None, _REF, _OUT),
    "CreateNewModulePassManager": (_REF,),
    "CreatePassBuilder": (_REF, _REF, _REF),
    "CreatePipelineTuningOptions": (_REF,),
    "CreateTargetMachine": (_REF, _REF, *[_TEXT] * 3, c_int, _TEXT, _TEXT, c_int, c_int, _TEXT),
    "CreateTargetMachineData": (_REF, _REF),
    "DisposeMemoryBuffer": (None, _REF),
    "DisposeNewModulePassManger": (None, _REF),
    "DisposePassBuilder": (None, _REF),
    "DisposePipelineTuningOptions": (None, _REF),
    "DisposeTargetData": (None, _REF),
    "GetBufferSize": (c_size_t, _REF),
    "GetBufferStart": (_REF, _REF),
    "GetHostCPUFeatures": (c_int, _OUT),
    "GetHostCPUName": (None, _OUT),
    "GetTargetFromTriple": (_REF, _TEXT, _OUT),
    "ParseAssembly": (_REF, _REF, _TEXT, _OUT),
    "RunNewModulePassManager": (None, _REF, _REF, _REF),
    "SetDataLayout": (None, _REF, _TEXT),
    "SetTarget": (None, _REF, _TEXT),
    "TargetMachineEmitToMemory": (_REF, _REF, _REF, c_int, _OUT),
    "VerifyModule": (c_bool, _REF, _OUT),
    "module_AddAlwaysInlinerPass": (None, _REF),
    "module_AddGlobalDCEPass": (None, _REF),
    "module_AddSROAPass": (None, _REF),
}
# Only these let go of the GIL. To get it back from a busy thread takes 5 ms each time.
_LONG = ("ParseAssembly", "RunNewModulePassManager", "TargetMachineEmitToMemory")
_FOR_THE_HOST = "NativeTarget", "NativeAsmPrinter", "NativeAsmParser"
_FOR_OTHERS = "AllTargetInfos", "AllTargets", "AllTargetMCs", "AllAsmPrinters"

_library = ctypes.PyDLL(
    os.path.join(os.path.dirname(utils.__file__), "binding", utils.get_library_name())
)
_idle_machines: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)


@cache
def _function(name: str) -> Any:
    prototype = ctypes.CFUNCTYPE if name in _LONG else ctypes.PYFUNCTYPE
    return prototype(*PROTOTYPES[name])((f"LLVMPY_{name}", _library))


def _call(name: str, *arguments: Any) -> Any:
    return _function(name)(*arguments)


def _with_text(name: str, *arguments: Any) -> tuple[Any, bytes]:
    """The result of a function whose last parameter takes a new string, and that string."""
    out = c_char_p()
    result, text = _call(name, *arguments, byref(out)), out.value or b""
    _library.LLVMPY_DisposeString(out)
    return result, text


def _checked(name: str, *arguments: Any) -> Any:
    """The result of a function whose string is an error message."""
    result, message = _with_text(name, *arguments)
    if message:
        raise RuntimeError(f"LLVM's {name}: {message.decode(errors='replace')}")
    return result


def describe_host() -> tuple[str, str]:
    """The CPU's name and its features."""
    features = _with_text("GetHostCPUFeatures")[1].decode().split(",")
    in_order = sorted(filter(None, features), key=lambda feature: feature[1:])
    return _with_text("GetHostCPUName")[1].decode(), ",".join(in_order)


def translate(text: str, target: Target, level: int, assembly: bool = False) -> bytes:
    """Object code, or assembly text. Invalid source raises RuntimeError."""
    with _machine(target, level) as machine, ExitStack() as stack:

        def owned(reference: int, disposal: str) -> int:
            stack.callback(_call, disposal, reference)
            return reference

        # A context never frees its types and constants, so each module gets its own, which owns it.
        context = owned(_call("ContextCreate"), "ContextDispose")
        module = _checked("ParseAssembly", context, text.encode())
        layout = owned(_call("CreateTargetMachineData", machine), "DisposeTargetData")
        _call("SetTarget", module, target.triple.encode())
        _call("SetDataLayout", module, _with_text("CopyStringRepOfTargetData", layout)[1])
        _checked("VerifyModule", module)  # code generation aborts the process on invalid IR

        # Lowering has done the optimising. Passes that merge branches or combine instructions are
        # left out: they evaluate operations early or not at all, and so change the flags.
        options = owned(_call("CreatePipelineTuningOptions"), "DisposePipelineTuningOptions")
        builder = owned(_call("CreatePassBuilder", machine, options), "DisposePassBuilder")
        passes = owned(_call("CreateNewModulePassManager"), "DisposeNewModulePassManger")
        for name in "AlwaysInliner", "GlobalDCE", "SROA":
            _call(f"module_Add{name}Pass", passes)
        _call("RunNewModulePassManager", passes, module, builder)

        code = _checked("TargetMachineEmitToMemory", machine, module, not assembly)
        owned(code, "DisposeMemoryBuffer")
        return ctypes.string_at(_call("GetBufferStart", code), _call("GetBufferSize", code))


@contextmanager
def _machine(target: Target, level: int) -> Iterator[int]:
    """One that no other thread is using."""
    idle = _idle_machines[target.triple, target.cpu, target.features, level]
    try:
        machine = idle.pop()
    except IndexError:
        machine = _new_machine(target, level)
    yield machine
    idle.append(machine)


def _new_machine(target: Target, level: int) -> int:
    for part in _FOR_THE_HOST if target.triple == system.TRIPLE else _FOR_OTHERS:
        _library[f"LLVMPY_Initialize{part}"]()
    names = [name.encode() for name in (target.triple, target.cpu, target.features)]
    # For Windows LLVM uses no table of addresses, so only absolute ones reach outside data.
    model = (b"static", b"large") if "windows" in target.triple else (b"pic", b"small")
    kind = _checked("GetTargetFromTriple", names[0])
    machine: int | None = _call("CreateTargetMachine", kind, *names, level, *model, 0, 0, b"")
    if not machine:
        raise RuntimeError(f"LLVM cannot generate code for {target.triple}")
    return machine
