"""The IR that the tracer produces and lowering consumes. Start at `program` and `expr`."""
