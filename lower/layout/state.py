"""The side table that inference fills in."""

from __future__ import annotations

from dataclasses import field

from lower.analysis.accesses import contiguous_axis
from lower.context import Context
from lower.layout.register import RegisterLayout
from lower.layout.shared import SharedLayout
from lower.layout.tensors import Layout, Tensor, TileProgram, Transfer, Value
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.records import record


@record
class Layouts:
    """The layouts of one group, each with the rule that chose it."""

    program: TileProgram
    context: Context
    known: dict[Tensor, Layout] = field(default_factory=dict)
    chosen_by: dict[Tensor, str] = field(default_factory=dict)  # for reports
    pinned: set[Tensor] = field(default_factory=set)
    # Values that a user needs in another layout than their own, operands before their users.
    conversions: dict[tuple[Value, RegisterLayout], None] = field(default_factory=dict)
    bytes_along: dict[object, int] = field(default_factory=dict)  # what the seeds have added up

    def register(self, tensor: Tensor) -> RegisterLayout | None:
        layout = self.known.get(tensor)
        return layout if isinstance(layout, RegisterLayout) else None

    def settled(self, tensor: Tensor) -> RegisterLayout:
        """The same once inference has ended, when every tile has one."""
        layout = self.known[tensor]
        assert isinstance(layout, RegisterLayout)
        return layout

    def shared(self, func: Func) -> SharedLayout | None:
        layout = self.known.get(func)
        return layout if isinstance(layout, SharedLayout) else None

    def address(self, transfer: Transfer) -> Expr | None:
        """None while it depends on a shared layout that is not known."""
        access = transfer.access
        if not transfer.shared:
            return access.address
        layout = self.shared(access.func)
        return index.address(access.index, layout.strides(access.func)) if layout else None

    def contiguous(self, transfer: Transfer) -> Sym | None:
        address = self.address(transfer)
        return None if address is None else contiguous_axis(address, transfer.nest.axes)
