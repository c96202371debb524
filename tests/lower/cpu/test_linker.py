"""The linker loads an object or raises. It never ends the process."""

import ctypes
import dataclasses

import pytest

from lower.cpu import jit, system
from lower.cpu.host import host_target
from lower.cpu.relocations import LinkError

WORD = ctypes.c_int64
SOURCE = """
@outside = external global i64
@bytes = private constant [2 x i8] [i8 1, i8 2]
@words = private constant [2 x i64] [i64 30, i64 40]
@functions = private constant [2 x ptr] [ptr @llabs, ptr @twice]
declare i64 @llabs(i64) nobuiltin

define internal i64 @twice(i64 %x) noinline section ".text.apart" {
  %y = add i64 %x, %x
  ret i64 %y
}
define i64 @f(i64 %k) {
  %far = load i64, ptr @outside
  %a = call i64 @llabs(i64 %far)
  %b = call i64 @twice(i64 %a)
  %byte.at = getelementptr i8, ptr @bytes, i64 %k
  %byte = load i8, ptr %byte.at
  %c = zext i8 %byte to i64
  %word.at = getelementptr i64, ptr @words, i64 %k
  %d = load i64, ptr %word.at
  %function.at = getelementptr ptr, ptr @functions, i64 %k
  %function = load ptr, ptr %function.at
  %e = call i64 %function(i64 -10000)
  %bc = add i64 %b, %c
  %de = add i64 %d, %e
  %sum = add i64 %bc, %de
  ret i64 %sum
}"""


@pytest.fixture(scope="module")
def code():
    return jit.compile_object(SOURCE, host_target())


def test_code_reaches_constants_outside_data_and_functions(code):
    outside = WORD(-100)
    library = jit.link([code], {"outside": ctypes.addressof(outside)})
    f = ctypes.CFUNCTYPE(WORD, WORD)(library.address("f"))
    assert [f(0), f(1)] == [200 + 1 + 30 + 10000, 200 + 2 + 40 - 20000]


def test_what_cannot_be_linked_raises(code):
    triple = (
        "aarch64-unknown-linux-gnu" if system.MACHINE == "x86_64" else "x86_64-unknown-linux-gnu"
    )
    other = dataclasses.replace(host_target(), triple=triple, cpu="", features="")
    for bad, reason in [
        (code, "undefined symbol outside"),
        (code[:200], "cut short"),
        (b"\xcf\xfa\xed\xfe" + code[4:], "not a 64-bit ELF"),
        (jit.compile_object(SOURCE, other), "another kind of CPU"),
        (jit.compile_object("@count = global i64 0", host_target()), "variables"),
    ]:
        with pytest.raises(LinkError, match=reason):
            jit.link([bad], {})
