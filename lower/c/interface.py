"""What a caller sees: the function's signature, its types, and the comment that explains them."""

from __future__ import annotations

from lower.c.numbers import stored_type, value_type
from lower.c.source import Source
from lower.loops.ir import Acquire, Memory, Store
from tracer.ir import index
from tracer.ir.analysis.aliases import SlotGraph
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.program import MISS, RAISED, RERUN, UNDO, Exit, Program, Slot, Take
from tracer.ir.walk import statements_in

STATUS_NAMES = {
    MISS: "ACCEL_MISMATCH",
    RERUN: "ACCEL_NEEDS_NUMPY",
    RAISED: "ACCEL_NO_MEMORY",
    UNDO: "ACCEL_UNFINISHED",
}
_MEANINGS = {
    MISS: "the parameters fail a test at the top of the function; nothing was done",
    RERUN: "NumPy would raise, or has to decide; no input was written",
    RAISED: "an allocation failed; inputs may have been written",
    UNDO: "only Python could go on; inputs may have been written",
}

PRELUDE = """\
#include <float.h>

/* Each floating-point operation is rounded on its own, as in NumPy. */
#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "this needs IEEE arithmetic: no -ffast-math, and no excess precision"
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#ifdef __x86_64__ /* its vectoriser fuses alternating sums and differences all the same */
#pragma GCC target("no-fma,no-fma4,no-avx512f")
#endif
#else
#pragma STDC FP_CONTRACT OFF
#endif

#include <complex.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>"""

_ARRAY = """\
typedef struct {
    void *data;   /* the first element */
    void *memory; /* pass it to free(); null for an input, and where an array comes again */
    int input;    /* which input this is, counting from 0; -1 for a new array, which also has: */
    char dtype;   /* NumPy's character for it */
    int rank;
    const int64_t *extents, *strides; /* in elements; they lie in `memory` */
} AccelArray;"""


def field_name(code: int, position: int) -> str:
    return f"exit{code}_{position}" if code else f"value{position}"


def _type_of(result: Expr | Func | Slot) -> str:
    return value_type(result.dtype) if isinstance(result, Expr) else "AccelArray"


class Signature:
    def __init__(self, name: str, loops: Program, source: Source) -> None:
        """Names the inputs and the parameters."""
        self._name, self._loops = name, loops
        self._statements = list(statements_in(loops.body))
        self._exits = {s.code: s for s in self._statements if isinstance(s, Exit)}
        self._names: dict[Func | Sym, str] = {}
        given: tuple[Func | Sym, ...] = (*loops.inputs, *loops.parameters)
        for x in given:
            variable = source.name(x, x.name)
            variable.line = -1
            self._names[x] = variable.name
        stored = {s.func for s in self._statements if isinstance(s, Store)}
        aliases = SlotGraph(loops.body, loops.overlaps)
        self._written = {f for f in loops.inputs if aliases.family(f) & stored}

    def prototype(self) -> str:
        inputs = [
            f"{'' if f in self._written else 'const '}{stored_type(f.dtype)} *{self._names[f]}"
            for f in self._loops.inputs
        ]
        numbers = [f"{value_type(x.dtype)} {self._names[x]}" for x in self._loops.parameters]
        parameters = ",\n    ".join([*inputs, *numbers, f"{self._name}_results *results"])
        return f"int {self._name}(\n    {parameters})"

    def types(self) -> list[str]:
        statuses = ", ".join(f"{name} = {code}" for code, name in STATUS_NAMES.items())
        fields = [
            f"{_type_of(x)} {field_name(code, k)};"
            for code, s in sorted(self._exits.items())
            for k, x in enumerate(s.values)
        ]
        members = "\n    ".join(fields or ["char nothing;"])
        results = f"typedef struct {{\n    {members}\n}} {self._name}_results;"
        return [f"enum {{ {statuses} }};", _ARRAY, results]

    def comment(self) -> str:
        loops, lines = self._loops, [f"{self._name}, written by accel. Build it as C11, with -lm."]
        if loops.inputs:
            lines += ["", "Inputs, each a pointer to its first element. Strides are in elements."]
            lines += [f"  {self._names[f]}: {self._input(f)}" for f in loops.inputs]
            pairs = ", ".join(f"{self._names[f]} and {self._names[g]}" for f, g in loops.overlaps)
            if self._written and loops.inputs[1:]:
                but = f", except {pairs}" if pairs else ""
                lines.append(f"An input that is written must overlap no other{but}.")
        if loops.parameters:
            lines += [
                "",
                "Parameters. For an array a, a_n0 is its first extent and a_s0 its stride.",
            ]
            lines += [f"  {self._names[x]}: {x.dtype}" for x in loops.parameters]
        lines += ["", "Returns which way the code ended. Only that way's results are set."]
        for code, s in sorted(self._exits.items()):
            if code >= 0:
                lines.append(f"  {code}: {f'at line {s.line}' if s.line else 'finished'}")
                lines += [
                    f"    results->{field_name(code, k)}: {self._result(x)}"
                    for k, x in enumerate(s.values)
                ]
        allocates = any(
            isinstance(s, Acquire) and s.memory is not Memory.STACK for s in self._statements
        )
        lines += [
            f"  {STATUS_NAMES[code]}: {meaning}"
            for code, meaning in _MEANINGS.items()
            if code in self._exits or (code == RAISED and allocates)
        ]
        return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */"

    def _input(self, f: Func) -> str:
        shape = ", ".join(map(self._size, f.extents))
        strides = f", strides ({', '.join(map(self._size, f.strides))})" if f.ndim else ""
        return f"{f.dtype}[{shape}]{strides}{', written' if f in self._written else ''}"

    def _result(self, x: Expr | Func | Slot) -> str:
        if isinstance(x, Expr):
            return str(x.dtype)
        assert isinstance(x, Func)
        if x in self._names:
            return f"the input {self._names[x]}"
        taken = any(isinstance(s, Take) and s.func is x for s in self._statements)
        return "an input or a new array" if taken else f"a new {x.ndim}-d array of {x.dtype}"

    def _size(self, e: Expr) -> str:
        """Not by the IR's printer, so that no name reaches the comment as the user wrote it."""

        def term(atoms: tuple[Expr, ...], scale: int) -> str:
            names = [self._names.get(a, "?") if isinstance(a, Sym) else "?" for a in atoms]
            return "*".join(names if scale == 1 and names else [str(scale), *names])

        return " + ".join(term(*t) for t in index.terms_of(e)) or "0"
