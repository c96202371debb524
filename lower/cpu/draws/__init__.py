"""The routines of `tracer.ir.routines.draws`, as LLVM functions for one engine each."""
