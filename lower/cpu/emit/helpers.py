"""Small functions for the work around loop nests, which a module defines once if it needs them.

LLVM's time goes by basic blocks, and written in line these would be most of a kernel's. So they
are inlined only in loops whose turns are short enough to feel a call.
"""

from __future__ import annotations

from lower.cpu.emit.builder import Builder
from lower.cpu.emit.frame import CALL, Frame
from lower.cpu.emit.values import Value

SMALL_BYTES = 512  # a heap block up to this size goes on the stack instead
_LEAST_SHARED_WORK = 1 << 12  # for less, even asking the runtime about threads is a loss
_USERS = 8  # bytes into a storage

# Put a count of some storage in a handle, and give up the one that was there. Either may be null.
_SHARE = f"""void @share(ptr %call, ptr %handle, ptr %new) nounwind {{
  %no_new = icmp eq ptr %new, null
  br i1 %no_new, label %swap, label %retain
retain:
  %new_users = getelementptr i8, ptr %new, i64 {_USERS}
  %before = load i64, ptr %new_users, align 8
  %more = add i64 %before, 1
  store i64 %more, ptr %new_users, align 8
  br label %swap
swap:
  %old = load ptr, ptr %handle
  store ptr %new, ptr %handle
  %no_old = icmp eq ptr %old, null
  br i1 %no_old, label %end, label %count
count:
  %old_users = getelementptr i8, ptr %old, i64 {_USERS}
  %users = load i64, ptr %old_users, align 8
  %is_last = icmp eq i64 %users, 1
  br i1 %is_last, label %release, label %leave
release:
  call void @accel_release(ptr %call, ptr %old)
  br label %end
leave:
  %fewer = sub i64 %users, 1
  store i64 %fewer, ptr %old_users, align 8
  br label %end
end:
  ret void
}}"""

# The same for the count that another handle gives up.
_MOVE = """void @move(ptr %call, ptr %handle, ptr %source) nounwind {
  %old = load ptr, ptr %handle
  %no_old = icmp eq ptr %old, null
  br i1 %no_old, label %move, label %release
release:
  call void @share(ptr %call, ptr %handle, ptr null) noinline
  br label %move
move:
  %new = load ptr, ptr %source
  store ptr null, ptr %source
  store ptr %new, ptr %handle
  ret void
}"""

# Scratch memory: `small` if that is enough, or else new storage for the handle. Null if that fails.
_RENEW = f"""ptr @renew(ptr %call, ptr %handle, ptr %allocate, i64 %bytes, ptr %small) nounwind {{
  %old = load ptr, ptr %handle
  %no_old = icmp eq ptr %old, null
  br i1 %no_old, label %choose, label %release
release:
  store ptr null, ptr %handle
  call void @accel_release(ptr %call, ptr %old)
  br label %choose
choose:
  %no_small = icmp eq ptr %small, null
  %room = select i1 %no_small, i64 -1, i64 {SMALL_BYTES}
  %fits = icmp sle i64 %bytes, %room
  br i1 %fits, label %end, label %heap
heap:
  %new = call ptr %allocate(ptr %call, i64 %bytes)
  store ptr %new, ptr %handle
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %end, label %made
made:
  %first = load ptr, ptr %new
  br label %end
end:
  %data = phi ptr [%small, %choose], [null, %heap], [%first, %made]
  ret ptr %data
}}"""

# Run all the turns of a task, and give its status.
_RUN = f"""i32 @run(ptr %call, ptr %task, ptr %closure, i64 %turns, i64 %work) nounwind {{
  %is_long = icmp uge i64 %work, {_LEAST_SHARED_WORK}
  %are_several = icmp sgt i64 %turns, 1
  %worth_sharing = and i1 %is_long, %are_several
  br i1 %worth_sharing, label %shared, label %alone
shared:
  %of_all = tail call i32 @accel_parallel(ptr %call, ptr %task, ptr %closure, i64 %turns, i64 %work)
  ret i32 %of_all
alone:
  %status = tail call i32 %task(ptr %call, ptr %closure, i64 0, i64 %turns)
  ret i32 %status
}}"""

# Copy bytes. Whole lines go past the caches; the two at the ends may be shared with other tiles.
_STREAM = """void @stream(ptr %call, ptr %to, ptr %from, i64 %bytes) nounwind {
entry:
  %address = ptrtoint ptr %to to i64
  %negated = sub i64 0, %address
  %to_line = and i64 %negated, 63
  %head = call i64 @llvm.umin(i64 %to_line, i64 %bytes)
  call void @llvm.memcpy(ptr %to, ptr %from, i64 %head, i1 false)
  br label %test
test:
  %done = phi i64 [%head, %entry], [%next, %line]
  %source = getelementptr i8, ptr %from, i64 %done
  %goal = getelementptr i8, ptr %to, i64 %done
  %left = sub i64 %bytes, %done
  %is_whole = icmp sge i64 %left, 64
  br i1 %is_whole, label %line, label %tail
line:
  %data = load <8 x i64>, ptr %source, align 1
  store <8 x i64> %data, ptr %goal, align 64, !nontemporal !{i32 1}
  %sum = add i64 %done, 64
  %next = freeze i64 %sum
  br label %test
tail:
  call void @llvm.memcpy(ptr %goal, ptr %source, i64 %left, i1 false)
  ret void
}"""

# Each with the function that it calls, if any.
_HELPERS = {
    "share": (_SHARE, "accel_release"),
    "move": (_MOVE, "share"),
    "renew": (_RENEW, "accel_release"),
    "stream": (_STREAM, ""),
    "run": (_RUN, "accel_parallel"),
}


def _define(b: Builder, name: str) -> None:
    if name not in _HELPERS:
        b.declared(name)
    elif name not in b.unit.definitions:
        b.unit.definitions[name] = f"define internal {_HELPERS[name][0]}"
        if callee := _HELPERS[name][1]:
            _define(b, callee)


def call(frame: Frame, name: str, *arguments: Value) -> Value:
    b, text = frame.b, _HELPERS[name][0]
    _define(b, name)
    attribute = "alwaysinline" if frame.has_short_turns and not b.is_cold else "noinline"
    return b.call(text.partition(" ")[0], f"@{name}", CALL, *arguments, attribute=attribute)
