"""Statements and programs.

A Sym or a Func is in scope from the statement that binds it to the end of that block. A value that
changes, such as one carried round a loop, lives in a Func of no dimensions; an array that changes
identity lives in a Slot.
"""

from __future__ import annotations

from dataclasses import field
from typing import TypeAlias

from tracer.ir.expr import FALSE, TRUE, DType, Expr, Func, Sym
from tracer.ir.ops import Op
from tracer.ir.records import record
from tracer.ir.routines.table import READ, RETURNED, UPDATED, WRITTEN, Routine
from tracer.ir.schedule import Loops, Pin


@record(frozen=True, eq=False)
class Statement:
    line: int = field(default=0, kw_only=True)  # in the user's source


Block: TypeAlias = tuple[Statement, ...]


@record(frozen=True)
class Range:
    """One axis of a domain: `var` takes the values 0 to `extent - 1`, or none if that is <= 0."""

    var: Sym
    extent: Expr


@record(frozen=True)
class Definition:
    """`func[index] = value` at each point of a domain for which `where` holds.

    At other points neither `index` nor `value` is evaluated. Where several points write one
    element, the last in row-major order wins; with `combine`, the element becomes
    `combine(element, value)` for each. So a reduction is a Definition whose index leaves out some
    axes, and may be regrouped along those; a scatter keeps its order.
    """

    func: Func
    index: tuple[Expr, ...]
    value: Expr  # of func's dtype
    combine: Op | None = None  # one of ops.COMBINERS
    where: Expr = TRUE
    # Set by lowering only: a reduction starts from this constant, not from the element.
    initial: Expr | None = None
    # It may not be regrouped, so keeps row-major order: the user's own loop, or a float scatter.
    in_order: bool = False
    # A sum of products that NumPy takes as a dot product, so no product need be rounded by itself.
    is_dot: bool = False
    # Set by lowering only: proved to be no scatter, which tiling may leave too hard to see.
    regular: bool = False
    # The user's schedule, which lowering must follow or else refuse.
    pins: tuple[Pin, ...] = ()
    loops: Loops | None = None


@record(frozen=True, eq=False)
class Realize(Statement):
    """Run Definitions over a domain. As in NumPy, all reads come before the first write.

    A domain of no axes has one point: that is a scalar store. The tracer gives each Realize one
    Definition and the Syms `index.AXES[:rank]`; lowering merges and renames.
    """

    domain: tuple[Range, ...]
    definitions: tuple[Definition, ...]


def scalar_store(func: Func, at: tuple[Expr, ...], value: Expr, line: int = 0) -> Realize:
    return Realize((), (Definition(func, at, value),), line=line)


@record(frozen=True, eq=False)
class Let(Statement):
    """Name a value. This is the only way to keep what a Read saw past later writes."""

    sym: Sym
    value: Expr


@record(frozen=True, eq=False)
class CountThreads(Let):
    """Name the number of threads, on which no result may depend. Only lowering makes it.

    The value serves where there is no pool to ask.
    """


@record(frozen=True, eq=False)
class Allocate(Statement):
    """Bind a Func to new storage with undefined contents.

    Its strides are dense in some order, and its extents are not negative and read no memory.
    """

    func: Func
    # Set by lowering only: storage of at least this many bytes starts with all bits zero.
    zeroed_from: int | None = None


@record(frozen=True, eq=False)
class Slot:
    """A variable that refers to storage and keeps it alive. It is visible everywhere."""

    name: str


@record(frozen=True, eq=False)
class FieldSlot(Slot):
    """What is taken from it reaches only these bytes of each of the records in another Slot."""

    records: Slot
    start: int
    stop: int

    def is_beside(self, other: FieldSlot) -> bool:
        return self.records is other.records and (
            self.stop <= other.start or other.stop <= self.start
        )


@record(frozen=True, eq=False)
class Hold(Statement):
    """Point a Slot at the storage of a Func, `offset` elements from the Func's first."""

    slot: Slot
    func: Func
    offset: Expr


@record(frozen=True, eq=False)
class Take(Statement):
    """Bind a Func to what a Slot points at. Nothing is copied: writes reach the held storage."""

    func: Func
    slot: Slot


@record(frozen=True, eq=False)
class HoldItem(Hold):
    """Set one item of a Slot that has several, as a list has. It leaves the others as they are.

    The position is that of an item, which is replaced, or the first after them.
    """

    position: Expr


@record(frozen=True, eq=False)
class BorrowItem(HoldItem):
    """Set an item to an ndarray of the caller's, whose `id` is the `offset`.

    The Func is an input of its dtype that stands for it: what is true of that one's storage, such
    as that the caller sees it, is true of the item's.
    """


@record(frozen=True, eq=False)
class TakeItem(Take):
    """Bind a Func to an item that a HoldItem has set."""

    position: Expr


@record(frozen=True)
class Operand:
    """A strided window on a Func; `offset` and `strides` are in elements."""

    func: Func
    offset: Expr
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]


@record(frozen=True, eq=False)
class Extern(Statement):
    """One call of a native routine, whose row says how it uses each argument.

    A window that is written overlaps no other.
    """

    routine: Routine
    arguments: tuple[Operand | Expr, ...]

    def _windows(self, uses: str) -> tuple[Operand, ...]:
        pairs = zip(self.arguments, self.routine.uses, strict=True)
        return tuple(x for x, use in pairs if use in uses and isinstance(x, Operand))

    @property
    def windows(self) -> tuple[Operand, ...]:
        return self._windows(self.routine.uses)

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self._windows(READ + UPDATED)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self._windows(WRITTEN + UPDATED + RETURNED)

    @property
    def stack(self) -> tuple[Expr, ...]:
        if not (cores := self.routine.cores):
            return ()
        extents = self.windows[0].extents
        return extents[: len(extents) - cores[0]]

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(x.func.dtype if isinstance(x, Operand) else x.dtype for x in self.arguments)


@record(frozen=True, eq=False)
class Save(Statement):
    """Keep elements of an input in the call's journal, for an UNDO. Only lowering makes it.

    They are `count` elements, `stride` apart, from `offset` on. One that is there already stays.
    """

    func: Func
    offset: Expr
    count: Expr
    stride: Expr


@record(frozen=True, eq=False)
class For(Statement):
    """Run the body with `var` = 0 to `extent - 1`. The extent reads no memory."""

    var: Sym
    extent: Expr
    body: Block


@record(frozen=True, eq=False)
class Parallel(Statement):
    """A For whose turns are independent. Only lowering makes it.

    Nothing in the body exits, leaves a Scope outside it, or shares a Slot with the code outside it.
    """

    var: Sym
    extent: Expr
    body: Block
    work: Expr  # all turns together, in units of Op.cost on one element
    # If given, the turns come in whole rounds of this many, whose places form a ring. Each turn
    # follows those of the round before in its own place and in the two beside it, and no others.
    places: Expr | None = None


@record(frozen=True, eq=False)
class While(Statement):
    """Run the body again and again, until a Leave or an Exit."""

    body: Block


@record(frozen=True, eq=False)
class If(Statement):
    condition: Expr
    then: Block
    otherwise: Block = ()


@record(frozen=True, eq=False)
class Label:
    name: str


@record(frozen=True, eq=False)
class Scope(Statement):
    """A block that a Leave can end early: `break`, `continue`, or a helper's `return`."""

    label: Label
    body: Block


@record(frozen=True, eq=False)
class Leave(Statement):
    label: Label


ERROR_KINDS = frozenset(("divide", "over", "under", "invalid"))


@record(frozen=True, eq=False)
class Quiet(Statement):
    """Run the body and discard the floating-point errors of these kinds that it raises.

    Unlike other blocks it opens no scope: what the body binds stays bound after it.
    """

    kinds: frozenset[str]  # of ERROR_KINDS
    body: Block


# Exit codes below zero are the same for every program.
MISS = -1  # the program's requirements do not hold for these arguments; nothing was done
RERUN = -2  # nothing that the caller can see was written; run the function in Python instead
RAISED = -3  # compiled code only: a Python exception is set (MemoryError, KeyboardInterrupt)
UNDO = -4  # like RERUN, once the writes to inputs are undone; that is what the caller then gets


@record(frozen=True, eq=False)
class Exit(Statement):
    """End the program. The caller turns the code and the values into a result or an exception.

    A Func is handed over as the whole ndarray that owns its storage: the input object itself, or
    the one array that was made for an Allocate. A Slot of items is handed over as a list of those.
    """

    code: int
    values: tuple[Expr | Func | Slot, ...] = ()


@record(frozen=True, eq=False)
class Check(Statement):
    """Take the Exit unless the condition holds.

    It keeps its place among Checks and writes to inputs. Unless it `protects`, later statements
    are safe to run even when it fails (a gather clamps its indices), so they may be fused with
    earlier ones.
    """

    condition: Expr
    failure: Exit
    protects: bool = True


@record(frozen=True)
class Program:
    inputs: tuple[Func, ...]  # their extents and strides are expressions over the parameters
    parameters: tuple[Sym, ...]
    body: Block  # every path ends in an Exit
    requires: tuple[Expr, ...] = ()  # conditions on the parameters, tested in order on entry
    # Pairs of inputs that may share memory. Any other pair is disjoint, or neither is written.
    overlaps: tuple[tuple[Func, Func], ...] = ()
    revocable: bool = False  # the caller may have all its writes undone, however it ends
    is_atomic: bool = False  # its writes are undone if a signal or a lack of memory ends it
    is_saved: Expr = FALSE  # set by lowering only: the calls of which that is true
    # Set by lowering only: inputs that may have no storage, as for `Facts`.
    maybe_unallocated: tuple[Func, ...] = ()
