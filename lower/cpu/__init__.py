"""The CPU back end: the loop IR as LLVM source, and all that compiles, links and runs it."""
