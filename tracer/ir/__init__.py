"""The IR that the tracer produces and lowering consumes. Internal."""
