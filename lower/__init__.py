"""Lowering: from the tracer's IR to machine code. Internal."""
