"""`f.explain(*args)`: what a call would do. It runs no user code and changes nothing."""

from accel.explain.calls import explain
from accel.explain.explanation import Explanation

__all__ = ["Explanation", "explain"]
