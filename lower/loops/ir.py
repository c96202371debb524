"""The loop IR: what every back end reads.

It is a `Program` whose expressions never touch memory: there is no Read and no Choose. Of the
tracer's statements it keeps Let, For, Parallel, While, If, Scope, Leave, Quiet, Hold, Take, Extern
and Exit; `Program.requires` has become an `If` that exits with MISS. The rest are below.

An expression is evaluated where a statement first needs it, and a Let is such a statement. So a Let
is how work is hoisted, and nothing that can raise a floating-point error is evaluated ahead of the
If that guards it. A Sym may be bound in several blocks, but never while it is in scope.

Inside `Lanes`, statements run for all lanes in step. A value *varies* if it depends on the lane or
on a varying Register. Only Let, uniform loops, If, Poll and the statements that access
memory and Registers appear there. An If whose condition varies idles the lanes that fail it, and is
skipped when all do. Idle lanes touch no memory, change no Register and raise no floating-point
error.
"""

from __future__ import annotations

from dataclasses import field
from enum import Enum

from tracer.ir.expr import DType, Expr, Func, Sym
from tracer.ir.ops import Op
from tracer.ir.program import Block, Parallel, Slot, Statement
from tracer.ir.records import record


class Memory(Enum):
    STACK = "stack"  # of a small constant size; never held by a Slot or handed to the caller
    HEAP = "heap"
    RESULT = "result"  # a new ndarray with the Func's extents and strides


@record(frozen=True, eq=False)
class Acquire(Statement):
    """Bind a Func to new storage of `size` elements, aligned for vectors unless it is a result.

    Whatever is still bound when the program or a Parallel turn ends is released then.
    """

    func: Func
    size: Expr
    memory: Memory
    zeroed_from: int | None = None  # as in Allocate; then it is not on the stack


@record(frozen=True, eq=False)
class Release(Statement):
    """The Func or Slot is not used again before it is bound anew. It may hold nothing already."""

    func: Func | Slot


@record(frozen=True, eq=False)
class Poll(Statement):
    """Count work towards the next look at pending signals, which may end the program.

    A handler may use the inputs, so it had best run where they are as Python would have them: if
    the Poll `is_settled`, and `slot`, of two that swap, points at `home` and not at its twin.
    """

    work: Expr
    is_settled: bool = False
    slot: Slot | None = None
    home: Func | None = None


@record(frozen=True, eq=False)
class Subroutine:
    names: tuple[Sym | Func, ...]  # all that the loop uses and does not bind
    loop: Parallel


@record(frozen=True, eq=False)
class SharedParallel(Parallel):
    """Its turns are those of the Subroutine's loop, with what is `given` in place of the names.

    Its own body is empty. Only a CPU's loops have it, and only if `Options.subroutines`.
    """

    code: Subroutine = field(kw_only=True)
    given: tuple[Sym | Func, ...] = field(kw_only=True)


@record(frozen=True, eq=False)
class Lanes(Statement):
    """Run the body with `var` = 0 to `count - 1` in step. `count` is a power of two."""

    var: Sym
    count: int
    body: Block


@record(frozen=True, eq=False)
class Steps(Statement):
    """Run the body with `var` at `start`, `start + size` and so on, and finally at `last`.

    So the last step may be shorter. `last` is not below `start`. Only a CPU's loops have it.
    """

    var: Sym
    start: Expr
    last: Expr
    size: int
    body: Block


@record(frozen=True, eq=False)
class Load(Statement):
    """The slope of the address in the lane picks the access: 0, 1, a stride, or none (a gather)."""

    sym: Sym
    func: Func
    address: Expr  # in elements


@record(frozen=True, eq=False)
class Prefetch(Statement):
    """A hint for the CPU's caches. The address is uniform, and may lie outside the Func."""

    func: Func
    address: Expr


@record(frozen=True, eq=False)
class Staged(Statement):
    """Run the body. If `is_wanted`, it stores to just `count` elements of `func` from `start` on.

    Then a CPU may gather those in `stage`, and write them out past its caches.
    """

    func: Func
    stage: Func
    start: Expr
    count: Expr
    is_wanted: Expr
    body: Block


@record(frozen=True, eq=False)
class Store(Statement):
    """Lanes take effect in order, so of several with one address the last wins.

    With `combine`, each lane in turn replaces the element by `combine(element, value)`; then
    either the address varies or there are no lanes.
    """

    func: Func
    address: Expr
    value: Expr
    combine: Op | None = None
    # A hint: the If that holds nothing but this goes either way, so is better done with no branch.
    is_erratic: bool | None = None
    part: Op | None = None  # REAL or IMAG, if the value's other part is the element's own


@record(frozen=True, eq=False)
class Register:
    """A mutable value. A uniform one ignores idle lanes.

    Its first Assign comes before all others on every path, and may set idle lanes too: leftover
    bits in those could be a signalling NaN.
    """

    name: str
    dtype: DType
    varying: bool
    mask_bits: int = 0  # a hint for a boolean: the width of the numbers that it goes with


@record(frozen=True, eq=False)
class Assign(Statement):
    register: Register
    value: Expr


@record(frozen=True, eq=False)
class Fetch(Statement):
    sym: Sym
    register: Register


@record(frozen=True, eq=False)
class Combine(Statement):
    """Reduce across lanes whose numbers differ only in `bits`; all of them get the result.

    Such lanes are idle or active together. With every bit set, the result is uniform.
    """

    sym: Sym
    op: Op
    value: Expr
    bits: int


@record(frozen=True, eq=False)
class Convert(Statement):
    """Move a register tile to another layout. No lane is idle.

    Lane `l` of `syms[s]` is lane `m` of `values[t]`, where `(t, m) = sources[s][l]`.
    """

    syms: tuple[Sym, ...]
    values: tuple[Expr, ...]
    sources: tuple[tuple[tuple[int, int], ...], ...]
