"""The runtime's pool, as a library that is linked apart sees it."""

from lower.cpu import runtime
from lower.cpu.native.words import Symbol

accel_parallel = Symbol("accel_parallel", "wwwww>i", lambda: runtime.symbols()["accel_parallel"])
