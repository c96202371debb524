"""What tuples, lists and dicts hold, while tracing or in memory at run time."""
