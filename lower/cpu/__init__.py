"""The CPU back end.

- Writing a kernel: `emit` gives LLVM source that keeps to `abi`. It calls the routines in `math`,
  and NumPy's own through `numpy_loops`.
- Compiling and linking: `jit`, over `llvm` and `elf`. `host` describes the machine, and `system`
  has all that differs between systems.
- Running: `runtime` has threads and memory, and `entry` serves a call without Python. Both are
  written in the language of `native`. `portable` calls a kernel through ctypes instead.
"""
