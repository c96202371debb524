"""Calls that are seldom made, from loops whose vectors should stay in registers meanwhile.

The usual convention on x86 saves no vector, so LLVM would keep a loop's values in memory all the
time for the sake of such a call. It goes through a function that saves them instead.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from lower.target import Target

# A function that returns no whole register would end by clearing the upper halves of them all.
_IN_WHOLE_REGISTERS = re.compile(r"<(4|8) x double>|<(8|16) x float>")


def cold_callee(
    result: str, name: str, parameters: Sequence[str], target: Target, definitions: dict[str, str]
) -> str:
    """What follows `call`, up to the arguments. `definitions` gains what that needs."""
    is_known = target.vector_bits == 256 and "windows" not in target.triple
    if not (is_known and _IN_WHOLE_REGISTERS.fullmatch(result)):
        return f"{result} @{name}"
    listed = ", ".join(f"{type_} %p{k}" for k, type_ in enumerate(parameters))
    callee = f"preserve_allcc {result} @{name}.cold"
    definitions[f"{name}.cold"] = f"""define internal {callee}({listed}) noinline nounwind {{
  %result = call {result} @{name}({listed}) noinline
  ret {result} %result
}}"""
    return callee
