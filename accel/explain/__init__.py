"""`f.explain(*args)`: what a call would do. It runs no user code and changes nothing.

`calls` finds the `plan` that would serve it, `groups` and `traffic` read that into a `report`, and
`text` and `page` set the report for a terminal and a notebook.
"""

from accel.explain.calls import explain
from accel.explain.explanation import Explanation

__all__ = ["Explanation", "explain"]
