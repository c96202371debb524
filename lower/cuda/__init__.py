"""The back end for NVIDIA GPUs. Importing this package needs neither numba nor a driver.

`pipeline` takes a program through the first three steps:

1. The CPU's passes run with the GPU's `tile_sizes` and `seeds`. `products` comes before them, and
   `scatters` and `scans` after.
2. `split` divides the loop IR between the host and `tasks`. `plan` defines those.
3. `emit` writes each task in `intrinsics`, and notes in `ranges` what must fit in 32 bits.
4. `host` runs the plan, with `scalars`, on a `device`. `driver` has the real one, which has
   `toolchain` compile each kernel when it is first launched.
"""
