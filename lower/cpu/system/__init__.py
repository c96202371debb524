"""All that differs between operating systems. `posix` has what Linux and macOS share.

Importing this works anywhere, but only `usable_cores` and `is_private` may be used on a system that
is not known.
"""

from __future__ import annotations

import sys

if sys.platform == "win32":
    from lower.cpu.system import windows as _family
    from lower.cpu.system import windows as _own
else:
    from lower.cpu.system import posix as _family

    if sys.platform == "darwin":
        from lower.cpu.system import macos as _own
    else:
        from lower.cpu.system import linux as _own

MACHINE: str = _family.MACHINE  # as LLVM spells it
IS_KNOWN = sys.maxsize > 2**32 and (sys.platform, MACHINE) in {
    ("linux", "x86_64"),
    ("linux", "aarch64"),
    ("darwin", "x86_64"),
    ("darwin", "aarch64"),
    ("win32", "x86_64"),
}

# Code keeps to the system's calling convention, but is always ELF, so one linker serves them all.
TRIPLE: str = _own.TRIPLE
FEATURES: tuple[str, ...] = _own.FEATURES  # that the convention adds to the CPU's

libraries = _family.libraries  # () -> those in which code finds Python's and C's symbols
map_pages = _family.map_pages  # (bytes) -> writable memory, which is unmapped when it dies
make_executable = _own.make_executable  # (those pages) -> whether it was allowed
describe_cpu = _own.describe_cpu  # () -> text that tells kinds of CPU apart, or else ""
cache_sizes = _own.cache_sizes  # () -> those of Target's cache fields that the system gives
usable_cores = _own.usable_cores  # () -> how many threads this process can keep busy
is_private = _family.is_private  # (path, its status) -> whether no other user can write to it

# The rest is native code, for the runtime.
nanoseconds = _family.nanoseconds  # () -> a clock that never goes back
read_flags = _family.read_flags  # () -> this thread's floating-point flags, as `abi.FLAG_BITS`
write_flags = _family.write_flags  # (flags)
ask_for_huge_pages = _own.ask_for_huge_pages  # (start, bytes)

start_thread = _family.start_thread  # (function, its argument) -> a handle, or else 0
join_thread = _family.join_thread  # (handle)
yield_core = _family.yield_core  # () lets any other thread that is ready have it
current_core = _own.current_core  # () -> its number, or -1
move_off_core = _own.move_off_core  # (such a number): if this thread is there, and may be elsewhere
nap = _family.nap  # () for well under a millisecond

# A monitor is a mutex with a condition variable, in 128 bytes. Each of these takes its address.
create_monitor = _family.create_monitor
enter_monitor = _family.enter_monitor
leave_monitor = _family.leave_monitor
wait_in_monitor = _family.wait_in_monitor
signal_monitor = _family.signal_monitor
