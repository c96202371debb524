"""Dealing a module's functions out into pieces, which threads can compile side by side.

Each function is compiled in one piece, and has a private copy in any other that inlines it.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeAlias

from tracer.ir.records import record

# Takes the source of an object, and the level at which to optimise it.
HandOver: TypeAlias = Callable[[str, int], None]

# An object costs as much to start as 25 lines. The first are short, so that no thread idles.
_FIRST_LINES, _USUAL_LINES = 80, 320
_COLD, _HOT = 0, 2
_USE = re.compile(r"@(?!llvm\.)([\w.]+)(?=(\(.*alwaysinline)?)")
_HEAD = re.compile(r"define (?:internal )?(.*?@.*?\))")


@record
class _Piece:
    level: int
    texts: dict[str, str]  # by symbol
    bodies: set[str]  # the symbols whose text is more than a declaration
    lines: int = 0


class Pieces:
    def __init__(self, definitions: dict[str, str], hand_over: HandOver) -> None:
        self._definitions, self._hand_over = definitions, hand_over
        self._open: dict[int, _Piece] = {}
        self._dealt: set[str] = set()
        self._enough = _FIRST_LINES

    def add(self, name: str) -> None:
        """Have a function compiled, and all that it calls."""
        if name in self._dealt:
            return
        self._dealt.add(name)
        text = self._definitions[name]
        level = _COLD if " optnone " in text[: text.index("\n")] else _HOT
        piece = self._open.setdefault(level, _Piece(level, {}, set()))
        called = self._include(piece, name)
        piece.texts[name] = text.replace("define internal ", "define dso_local ", 1)
        if level == _HOT and piece.lines >= self._enough:
            self._enough = min(self._enough + _FIRST_LINES, _USUAL_LINES)
            self._close(level)
        for callee in called:
            self.add(callee)

    def _include(self, piece: _Piece, name: str) -> list[str]:
        """Copy a definition, and what it needs. Gives the functions that are only declared."""
        text = piece.texts[name] = self._definitions[name]
        piece.bodies.add(name)
        piece.lines += text.count("\n")
        called = []
        for symbol, is_inlined in _USE.findall(text):
            if not (needed := self._definitions.get(symbol)):
                continue
            head = _HEAD.match(needed)
            if head and not is_inlined and " alwaysinline" not in needed[: needed.index("\n")]:
                piece.texts.setdefault(symbol, f"declare dso_local {head[1]} nounwind")
                called.append(symbol)
            elif symbol not in piece.bodies:
                called += self._include(piece, symbol)
            elif head and symbol != name:
                piece.lines += needed.count("\n")
        return called

    def _close(self, level: int) -> None:
        self._hand_over("\n".join(self._open.pop(level).texts.values()), level)

    def finish(self) -> None:
        for level in sorted(self._open, reverse=True):
            self._close(level)
