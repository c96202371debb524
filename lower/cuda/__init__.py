"""The back end for NVIDIA GPUs. Importing this package needs neither numba nor a driver."""
