"""Compiling a kernel as two objects side by side, since LLVM gives each only one thread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lower.cpu import abi, jit, linking
from lower.target import Target

# Work is counted in lines of LLVM source.
_INLINED_CALL = 60
_LEAST_SHARE = 120  # repays the start of a second object


class Pieces(NamedTuple):
    code: bytes  # defines the kernel
    task_code: bytes = b""
    tasks: Sequence[str] = ()  # that `task_code` defines


def compile_pieces(module: abi.Module, target: Target, in_two: bool) -> Pieces:
    share = _share(module) if in_two else {}
    main = tasks = module.text
    for name, text in module.functions.items() if share else ():
        if name in share:
            main = main.replace(text, f"declare i32 @{name}(ptr, ptr, i64, i64)")
        tasks = tasks.replace(text, text.replace(" internal ", " ", 1) if name in share else "")
    task_code = b""

    def meanwhile() -> None:
        nonlocal task_code
        task_code = jit.compile_object(tasks, target)

    code = jit.compile_object(main, target, meanwhile=meanwhile if share else None)
    return Pieces(code, task_code, list(share))


def _share(module: abi.Module) -> dict[str, int]:
    """Tasks that even out the two threads' work, with the work of each."""
    work = {
        name: text.count("\n") + _INLINED_CALL * text.count(" alwaysinline")
        for name, text in module.functions.items()
    }
    room, share = sum(work.values()) // 2, {}
    for name in sorted(work, key=work.__getitem__, reverse=True):
        starts_no_task = module.functions[name].count("@task") == 1
        if name != abi.KERNEL and starts_no_task and work[name] < room + _LEAST_SHARE:
            share[name] = work[name]
            room -= work[name]
    return share if sum(share.values()) >= _LEAST_SHARE else {}


class LoadedPieces:
    def __init__(self, pieces: Pieces, imports: Sequence[str]) -> None:
        self._tasks = linking.load(pieces.task_code, imports) if pieces.tasks else None
        found = {name: self._tasks.address(name) for name in pieces.tasks} if self._tasks else {}
        self._main = linking.load(pieces.code, imports, found)
        self.address(abi.KERNEL)  # links it now, so that a failure shows before it is kept

    def address(self, name: str) -> int:
        return self._main.address(name)
