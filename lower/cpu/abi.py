"""The contract between generated kernels and the runtime.

A kernel is `i32 @kernel(ptr call, ptr arguments, ptr results)` and returns an exit code.
`arguments` and `results` are arrays of 16-byte cells, 8-byte aligned. The arguments are the
program's inputs, each as (data pointer, ndarray), then its parameters. A number lies at the start
of its cell, as NumPy stores it. A Func among an Exit's values is a new reference to its ndarray.

`call` is the runtime's state for one thread's share of one call. A kernel is entered with the GIL
held; the runtime drops and retakes it as it sees fit. The entry clears the floating-point flags
before the kernel and reports them after it.

A *storage* is the runtime's counted handle on memory; its first words are the data pointer and
the count. When a runtime function fails (null, or a non-zero status) the kernel releases what it
holds and returns RAISED, or a task returns non-zero; the runtime then raises the exception. A
call that `is_saved` returns UNDO instead.
"""

from __future__ import annotations

from tracer.ir.records import record

KERNEL = "kernel"
CELL_BYTES = 16
FLAG_BITS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}  # NumPy's numbering
FLAG_SHIFT = 4  # `accel_run` gives the exit code above the flags
# It takes these beside the flags to watch:
ONE_THREAD = 1 << FLAG_SHIFT
REVOKE = 2 << FLAG_SHIFT  # undo the writes if one of them is raised

# name: (result, parameters)
RUNTIME = {
    # (call, bytes) -> storage, 64-byte aligned. Cheap when released storage can be used again.
    "accel_allocate": ("ptr", "ptr, i64"),
    # (call, NumPy's type number, rank, extents, strides in bytes) -> storage. Not in a task.
    "accel_allocate_array": ("ptr", "ptr, i32, i32, ptr, ptr"),
    # The same two, with all bits zero. Their pages are fresh, and cost nothing until touched.
    "accel_allocate_zeroed": ("ptr", "ptr, i64"),
    "accel_allocate_array_zeroed": ("ptr", "ptr, i32, i32, ptr, ptr"),
    # (call, an input's cell) -> storage. Only an input that a Slot holds needs one.
    "accel_borrow": ("ptr", "ptr, ptr"),
    "accel_retain": ("void", "ptr"),
    # (call, storage or null)
    "accel_release": ("void", "ptr, ptr"),
    # (call, storage of an array or an input) -> new reference. The storage is still to be released.
    "accel_export": ("ptr", "ptr, ptr"),
    # (call, an input's cell) -> new reference
    "accel_export_input": ("ptr", "ptr, ptr"),
    # A list's *references* are three words that start as zeros. The first points at its items,
    # each a storage and a data pointer.
    # (call, references, position, storage, data) -> status. It may replace an item or add one.
    "accel_hold_item": ("i32", "ptr, ptr, i64, ptr, ptr"),
    "accel_borrow_item": ("i32", "ptr, ptr, i64, i64"),
    # (call, references)
    "accel_release_items": ("void", "ptr, ptr"),
    # (call, references) -> a new Python list of the items' ndarrays
    "accel_export_items": ("ptr", "ptr, ptr"),
    # (call, task, closure, turns, work) -> status. The task is
    # `i32 (ptr call, ptr closure, i64 begin, i64 end)`. Workers' flags end up in the caller's.
    "accel_parallel": ("i32", "ptr, ptr, ptr, i64, i64"),
    # The same, and then how many turns a round has.
    "accel_in_rounds": ("i32", "ptr, ptr, ptr, i64, i64, i64"),
    # (call): from now on, the caller begins no turn before all earlier ones have been claimed.
    "accel_keep_order": ("void", "ptr"),
    # (call) -> the most threads that those two would use
    "accel_count_threads": ("i64", "ptr"),
    # (call, a Slot's storage or null, first element, count, stride in bytes, item size) -> status.
    # The elements are restored if the kernel returns UNDO. Not in a task.
    "accel_save": ("i32", "ptr, ptr, ptr, i64, i64, i64"),
    # (call) -> status. Kernels and tasks call it after about POLL_WORK units of work.
    "accel_poll": ("i32", "ptr"),
    # (call, whether the inputs are as Python would have them between two statements) -> status
    "accel_poll_at": ("i32", "ptr, i64"),
    # (call, work): a long call of NumPy's own loop follows, so park the workers and drop the GIL.
    "accel_before_extern": ("void", "ptr, i64"),
    # (call, generators' states as ndarrays, how many) -> status. Their locks are held until the
    # call ends, but for a moment at some polls. It comes first, while the GIL is held.
    "accel_hold_locks": ("i32", "ptr, ptr, i64"),
    # (call): between these two, no other thread of the call draws, and those locks stay held.
    "accel_begin_drawing": ("void", "ptr"),
    "accel_end_drawing": ("void", "ptr"),
    # (call): take the GIL, and keep it through the polls of one switch interval. Not in a task.
    "accel_keep_gil": ("void", "ptr"),
    # () -> this thread's floating-point flags, as FLAG_BITS
    "accel_get_flags": ("i32", ""),
    # (flags): make them exactly these
    "accel_set_flags": ("void", "i32"),
}
POLL_WORK = 1 << 18


@record(frozen=True)
class Module:
    """LLVM source that defines KERNEL."""

    text: str
    # Symbols that it needs besides RUNTIME. `numpy_loops.resolve` finds each from its name alone,
    # so that cached code links in another process.
    imports: tuple[str, ...]
