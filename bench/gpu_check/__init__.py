"""Test and time the CUDA back end with whatever is installed, and write one report.

It installs nothing and needs no network. A fault spoils a process's use of the GPU, so the work is
done in other processes, and a new one takes over after each failure.
"""
