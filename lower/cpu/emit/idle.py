"""Which masked blocks may run with no lane active, and so need no branch to mispredict."""

from __future__ import annotations

from lower.cpu.emit.frame import Frame
from lower.cpu.emit.operations import is_in_line
from lower.loops.ir import Assign, Fetch, Load, Store
from tracer.ir import index
from tracer.ir.expr import Apply, Expr, Sym
from tracer.ir.program import Block, If, Let
from tracer.ir.rewrite import postorder
from tracer.ir.walk import exprs_of, statements_in

_MOST_COST = 16  # about that of a mispredicted branch, and below that of any call


def is_safe_when_idle(frame: Frame, body: Block) -> bool:
    """Whether a block is short, and all that it does is done under the mask."""
    target = frame.b.target
    varying: set[Sym] = set()
    inside: set[Sym] = set()
    seen: set[Expr] = set()
    cost = 0

    def varies(e: Expr) -> bool:
        return any(sym in varying if sym in inside else frame.varies(sym) for sym in e.free)

    for s in statements_in(body):
        if isinstance(s, Load | Store):
            if not (target.has_masks or (s.func.dtype.itemsize >= 4 and target.has("avx"))):
                return False  # its mask is applied by hand, which takes an active lane
            lane = frame.lane
            step = lane and index.slope(s.address, lane)
            if step is not index.ONE or varies(index.sub(s.address, lane or 0)):
                return False
        elif isinstance(s, Assign | Fetch):
            if not s.register.varying:
                return False
        elif not (isinstance(s, Let) or (isinstance(s, If) and varies(s.condition))):
            return False
        for e in postorder(exprs_of(s), lambda e: e not in seen and e not in frame.b.known):
            seen.add(e)
            if isinstance(e, Apply):
                cost += e.op.cost
                on_floats = any(x.dtype.kind in "fc" for x in (e, *e.args))
                if cost > _MOST_COST or (on_floats and (not varies(e) or _may_call(e))):
                    return False
        if isinstance(s, Load | Fetch | Let):
            inside.add(s.sym)
            if not isinstance(s, Let) or varies(s.value):
                varying.add(s.sym)
    return True


def _may_call(e: Apply) -> bool:
    """A call borrows an active lane's operands for the idle ones."""
    return e.op.cost > 1 or not is_in_line(e.op, *[a.dtype for a in e.args])
