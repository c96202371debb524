"""Tracing: from Python functions to IR. Internal. Start at `python/tracing.py`."""
