"""Our calls into llvmlite's library, and the threads that make them."""

import ctypes
import threading

import pytest
from llvmlite import binding

from lower.cpu import jit, llvm
from lower.cpu.host import host_target

ANSWER = "define i64 @answer() {{ ret i64 {} }}"


def width(kind):
    return "pointer" if issubclass(kind, ctypes._Pointer | ctypes.c_void_p) else kind


@pytest.mark.parametrize("name", llvm.PROTOTYPES)
def test_prototypes_are_those_of_llvmlites_own_binding(name):
    theirs, (result, *parameters) = (
        getattr(binding.ffi.lib, f"LLVMPY_{name}"),
        llvm.PROTOTYPES[name],
    )
    assert [*map(width, parameters)] == [*map(width, theirs.argtypes or ())]
    assert result is None or width(result) == width(theirs.restype)


def test_the_host_is_described_as_llvmlite_does():
    expected = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    assert llvm.describe_host() == expected


def test_workers_compile_all_objects_and_end_with_their_block():
    with jit.Workers(3) as workers:
        objects = [workers.compile(ANSWER.format(k), host_target()) for k in range(8)]
        invalid = workers.compile("define nonsense", host_target())
    assert "accel compiler" not in [thread.name for thread in threading.enumerate()]
    for k, code in enumerate(objects):
        library = jit.link(code(), {})
        assert ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("answer"))() == k
    with pytest.raises(RuntimeError, match="Parse"):
        invalid()
