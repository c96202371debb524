"""What `recursion` does, for a function that has no source. It reaches only calls of globals.

The instruction that loads the callee is overwritten by ones that compute `~lookup`, where `lookup`
is a new constant. They fit in the room of its inline cache, so no jump or line number moves.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Collection
from itertools import pairwise
from types import CodeType
from typing import Any

_LARGEST_ARGUMENT = 255


class _Lookup:
    def __init__(self, scope: dict[str, Any], name: str, direct: Callable[[Any], Any]) -> None:
        self._scope, self._name, self._direct = scope, name, direct

    def __invert__(self) -> Any:
        if self._name not in self._scope:
            return eval(self._name, self._scope)  # a builtin, or Python's own NameError
        return self._direct(self._scope[self._name])


def with_direct_calls(
    code: CodeType, scope: dict[str, Any], names: Collection[str], direct: Callable[[Any], Any]
) -> CodeType:
    constants = [
        with_direct_calls(c, scope, names, direct) if isinstance(c, CodeType) else c
        for c in code.co_consts
    ]
    written = bytearray(code.co_code)
    for load, following in pairwise(dis.get_instructions(code)):
        if _loads_callee(load, following, names) and len(constants) <= _LARGEST_ARGUMENT:
            steps = [("LOAD_CONST", len(constants)), ("UNARY_INVERT", 0)]
            steps.insert(0 if sys.version_info < (3, 13) else 2, ("PUSH_NULL", 0))
            steps += [("NOP", 0)] * ((following.offset - load.offset) // 2 - len(steps))
            units = (byte for name, argument in steps for byte in (dis.opmap[name], argument))
            written[load.offset : following.offset] = units
            constants.append(_Lookup(scope, load.argval, direct))
    return code.replace(co_code=bytes(written), co_consts=tuple(constants))


def _loads_callee(
    load: dis.Instruction, following: dis.Instruction, names: Collection[str]
) -> bool:
    """The low bit of the argument asks for the NULL that a call has beside its callee."""
    if load.opname != "LOAD_GLOBAL" or load.arg is None or following.opname == "LOAD_ATTR":
        return False
    return load.argval in names and load.arg <= _LARGEST_ARGUMENT and bool(load.arg & 1)
