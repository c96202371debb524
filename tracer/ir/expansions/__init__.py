"""Composite arithmetic, written once for all back ends in terms of simpler ops.

A back end asks for an expansion as it writes an op for which it has no rule of its own, so no pass
ever sees one. `table` holds them, `terms` is the notation, and the rest are the expansions by kind
of number.
"""

from tracer.ir.expansions import complex_functions, complexes, floats, integers  # noqa: F401
from tracer.ir.expansions.table import Expansion, by_kind, expand, operand_kind

__all__ = ["Expansion", "by_kind", "expand", "operand_kind"]
