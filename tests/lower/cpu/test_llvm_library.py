"""Our calls into llvmlite's library."""

import ctypes

import pytest
from llvmlite import binding

from lower.cpu import llvm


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
