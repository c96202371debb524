"""The record of which statements Python runs."""

from __future__ import annotations

import ast
from dataclasses import field

from tracer.ir.records import record
from tracer.syntax.surgery import changed


@record
class PythonStatements:
    """These join no region, though a compound one may have regions in its blocks."""

    statements: set[ast.stmt] = field(default_factory=set)
    helper_calls: dict[ast.stmt, ast.Call] = field(default_factory=dict)  # whose callee may split
    pauses: dict[ast.stmt, int] = field(default_factory=dict)  # blocks moved out of each loop

    def add(self, statement: ast.stmt) -> ast.stmt:
        """Add a copy: the same statement may be traceable where the function divides otherwise."""
        statement = changed(statement)
        self.statements.add(statement)
        return statement
