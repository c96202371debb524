"""Tracing: from Python functions to IR. Internal."""
