"""Acquiring and releasing memory.

Each Func or Slot that can refer to counted storage has a *handle*: a local that holds one count
of that storage, or null. The handles lie in one array, and every way out releases them all.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lower.cpu.emit import helpers, integers
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.frame import CALL, Frame
from lower.cpu.emit.helpers import SMALL_BYTES
from lower.cpu.emit.values import NULL, Value, constant, i32, i64, part_count, stored_kind
from lower.loops.ir import Acquire, Memory, Release
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Poly
from tracer.ir.program import BorrowItem, Hold, HoldItem, Slot, Statement, Take, TakeItem

_IMPOSSIBLE_BYTES = 1 << 62
_MOST_IN_REGISTERS = 16  # elements of one Func


def _handle(frame: Frame, owner: Func | Slot) -> Value:
    if owner not in frame.handles:
        position = f"getelementptr ptr, ptr %handles, i64 {len(frame.handles)}"
        frame.handles[owner] = frame.home.on_entry("ptr", position)
    return frame.handles[owner]


def _share(frame: Frame, owner: Func | Slot, storage: Value) -> None:
    helpers.call(frame, "share", _handle(frame, owner), storage)


def release_all(frame: Frame) -> None:
    b, count = frame.b, len(frame.handles)
    for references in frame.references.values():
        b.runtime("accel_release_items", CALL, references)
    if not count:
        return
    array = f"[{count} x ptr]"
    b.prologue[:0] = f"%handles = alloca {array}", f"store {array} zeroinitializer, ptr %handles"
    with b.count(i64(0), i64(count)) as k:
        storage = b.load(b.offset(Value("ptr", 1, "%handles"), 8, k), "ptr")
        with b.when(b.invert(b.is_null(storage))):
            b.runtime("accel_release", CALL, storage)


def words(b: Builder, values: Sequence[Value], purpose: str) -> Value:
    """An array on the stack, for the next call to read."""
    array = b.buffer(8 * max(len(values), 1), purpose)
    for k, value in enumerate(values):
        b.store(b.offset(array, 8, k), value)
    return array


def _overflows(frame: Frame, products: Iterable[Sequence[Expr]]) -> Value:
    """Whether any of the products, or any inside one of their factors, is beyond an int64."""
    b, result = frame.b, constant("i1", False)
    pending = list(products)
    for factors in pending:
        product = i64(1)
        for factor in factors:
            if isinstance(factor, Poly):
                pending += [(index.of(scale), *atoms) for atoms, scale in factor.terms if atoms]
            value = frame.value(factor)
            if product.constant != 1:
                result = b.binary("or", result, integers.overflows(b, "smul", product, value))
            product = b.binary("mul", product, value)
    return result


def _keep(frame: Frame, func: Func, storage: Value) -> Value:
    """Take over newly made storage, and give its data pointer."""
    frame.fail_if(frame.b.is_null(storage))
    frame.b.store(_handle(frame, func), storage)
    return frame.b.load(storage, "ptr")


def _allocator(b: Builder, s: Acquire, size_bytes: Value, name: str) -> Value:
    """One of the runtime's, or its twin that gives zeros."""
    if s.zeroed_from is None:
        return b.declared(name)
    is_zeroed = b.compare("sge", size_bytes, s.zeroed_from)
    return b.select(is_zeroed, b.declared(f"{name}_zeroed"), b.declared(name))


def _may_use_stack(frame: Frame, s: Acquire) -> bool:
    is_zeroed = s.zeroed_from is not None and s.zeroed_from <= SMALL_BYTES
    return s.func not in frame.survey.held and not is_zeroed


def _acquire_heap(frame: Frame, s: Acquire) -> Value:
    b, func, size, itemsize = frame.b, s.func, s.size, s.func.dtype.itemsize
    # The size may be a name for a product that has already wrapped round, so check the extents too.
    extents = [e for e in func.extents if all(map(frame.sees, e.free))]
    too_large = _overflows(frame, [extents, (size,)])
    count = b.intrinsic("smax", frame.value(size), 0)
    too_large = b.binary("or", too_large, b.compare("sgt", count, _IMPOSSIBLE_BYTES // itemsize))
    size_bytes = b.select(too_large, i64(_IMPOSSIBLE_BYTES), b.binary("mul", count, itemsize))
    small = NULL
    if _may_use_stack(frame, s) and frame.spare_stack >= SMALL_BYTES and index.static(size) is None:
        frame.spare_stack -= SMALL_BYTES
        small = b.buffer(SMALL_BYTES)
    allocator = _allocator(b, s, size_bytes, "accel_allocate")
    data = helpers.call(frame, "renew", _handle(frame, func), allocator, size_bytes, small)
    frame.fail_if(b.is_null(data))
    return data


def _acquire_result(frame: Frame, s: Acquire) -> Value:
    b, func = frame.b, s.func
    if b.depth > 0 or func in frame.handles:
        _share(frame, func, NULL)
    too_large = _overflows(frame, [(e,) for e in func.extents])
    if too_large.constant != 0:
        with b.when(too_large, rarely=True):
            _keep(frame, func, b.runtime("accel_allocate", CALL, i64(_IMPOSSIBLE_BYTES)))
    extents = words(b, [frame.value(e) for e in func.extents], "extents")
    steps = [b.binary("mul", frame.value(e), func.dtype.itemsize) for e in func.strides]
    arguments = i32(func.dtype.num), i32(func.ndim), extents, words(b, steps, "strides")
    size = index.ZERO if s.zeroed_from is None else index.mul(s.size, func.dtype.itemsize)
    allocator = _allocator(b, s, frame.value(size), "accel_allocate_array")
    return _keep(frame, func, b.call("ptr", allocator.text, CALL, *arguments))


def acquire(frame: Frame, s: Acquire) -> None:
    b, func, size = frame.b, s.func, index.static(s.size)
    size_bytes = None if size is None else max(size, 1) * func.dtype.itemsize
    on_stack = s.memory is Memory.STACK
    if s.memory is Memory.HEAP and _may_use_stack(frame, s) and size_bytes is not None:
        on_stack = size_bytes <= min(SMALL_BYTES, frame.spare_stack)
        frame.spare_stack -= size_bytes if on_stack else 0
    if on_stack:
        assert size_bytes is not None
        frame.bind(func, data := b.buffer(size_bytes, func))
        if size is not None and size <= _MOST_IN_REGISTERS and func not in frame.survey.held:
            count = max(size, 1) * part_count(func.dtype)
            b.contents[data.text] = f"[{count} x {stored_kind(func.dtype)}]"
        if func.dtype.kind == "b" and not func.ndim and func not in frame.survey.held:
            frame.flags.add(func)
    elif s.memory is Memory.RESULT:
        frame.bind(func, _acquire_result(frame, s))
    else:
        frame.bind(func, _acquire_heap(frame, s))


def release(frame: Frame, s: Release) -> None:
    if s.func in frame.handles:
        _share(frame, s.func, NULL)


def _storage_of(frame: Frame, func: Func) -> Value:
    """Null for a Func from outside a task, which outlives the task's Slots."""
    b = frame.b
    if func in frame.inputs:
        with b.when(b.is_null(b.load(_handle(frame, func), "ptr"))):
            _keep(frame, func, b.runtime("accel_borrow", CALL, frame.inputs[func]))
    return b.load(frame.handles[func], "ptr") if func in frame.handles else NULL


def _slot_data(frame: Frame, slot: Slot) -> Value:
    if slot not in frame.slots:
        frame.slots[slot] = frame.home.variable("ptr")
    return frame.slots[slot]


def can_move(frame: Frame, s: Statement, following: Statement) -> bool:
    """Whether the first gets a count that the second gives up, so that one step can do both."""
    if not isinstance(following, Release) or following.func in frame.inputs:
        return False
    source = s.func if type(s) is Hold else s.slot if type(s) is Take else None
    return source is following.func and source in frame.handles


def hold(frame: Frame, s: Hold, is_moved: bool = False) -> None:
    data = frame.pointer(s.func, s.offset)
    frame.b.store(_slot_data(frame, s.slot), data)
    if is_moved:
        helpers.call(frame, "move", _handle(frame, s.slot), frame.handles[s.func])
    elif frame.counts_holders:
        _share(frame, s.slot, _storage_of(frame, s.func))


def take(frame: Frame, s: Take, is_moved: bool = False) -> None:
    if is_moved:
        helpers.call(frame, "move", _handle(frame, s.func), frame.handles[s.slot])
    elif frame.counts_holders:
        _share(frame, s.func, frame.b.load(_handle(frame, s.slot), "ptr"))
    frame.bind(s.func, frame.b.load(_slot_data(frame, s.slot), "ptr"))


def _references(frame: Frame, slot: Slot) -> Value:
    if slot not in frame.references:
        frame.references[slot] = record = frame.home.on_entry("ptr", "alloca [3 x i64]")
        frame.home.prologue.append(f"store [3 x i64] zeroinitializer, {record}")
    return frame.references[slot]


def hold_item(frame: Frame, s: HoldItem) -> None:
    data = frame.pointer(s.func, s.offset)
    item = frame.value(s.position), _storage_of(frame, s.func), data
    frame.check_status(frame.b.runtime("accel_hold_item", CALL, _references(frame, s.slot), *item))


def borrow_item(frame: Frame, s: BorrowItem) -> None:
    item = frame.value(s.position), frame.value(s.offset)
    status = frame.b.runtime("accel_borrow_item", CALL, _references(frame, s.slot), *item)
    frame.check_status(status)


def take_item(frame: Frame, s: TakeItem) -> None:
    b = frame.b
    item = b.offset(b.load(_references(frame, s.slot), "ptr"), 16, frame.value(s.position))
    _share(frame, s.func, b.load(item, "ptr"))
    frame.bind(s.func, b.load(b.offset(item, 8, 1), "ptr"))


def export(frame: Frame, func: Func | Slot) -> Value:
    """A new reference to the ndarray that owns a Func's storage, or to a list of a Slot's."""
    if isinstance(func, Slot):
        owners = frame.b.runtime("accel_export_items", CALL, _references(frame, func))
        frame.fail_if(frame.b.is_null(owners))
        return owners
    if func in frame.inputs:
        return frame.b.runtime("accel_export_input", CALL, frame.inputs[func])
    return frame.b.runtime("accel_export", CALL, frame.b.load(frame.handles[func], "ptr"))
