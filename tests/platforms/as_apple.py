"""A pytest plug-in under which Linux on AArch64 runs accel's code for Apple silicon.

It covers `system.macos`, code generation for an M1 and the linking of that code. It does not cover
Apple's C library, its rules for executable memory, or processes that the tests start.
"""

import ctypes
import sys

from tests.platforms import apple_library

ctypes.pythonapi.sysctlbyname = apple_library.sysctl_of(apple_library.M1_PRO)
ctypes.pythonapi.sys_icache_invalidate = apple_library.sys_icache_invalidate


def _choose_macos():
    sys.platform = "darwin"
    from lower.cpu import system

    sys.platform = "linux"
    from lower.cpu import llvm

    llvm.describe_host = lambda: ("apple-m1", "")
    assert (system.TRIPLE, system.FEATURES) == ("aarch64-unknown-none-elf", ("+reserve-x18",))


_choose_macos()
