"""How a kernel's calls are served. Nothing here is imported before the first of them.

`dispatch` finds or makes one of the `variants`, which may run on the `gpu` or in `regions`. Warm
calls go through the `native` entry, which follows `plans`. `specialisation` and `recompiles` put
guards into words, for `explain` and the debug log.
"""
