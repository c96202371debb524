"""Expressions as C. One that is long, or costly and needed twice, gets a variable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from lower.c.helpers import Library
from lower.c.numbers import value_type
from lower.c.operations import Code, constant, operate
from lower.c.source import Source
from tracer.ir import index, ops
from tracer.ir.expr import Apply, Const, Expr, Monomial, Poly, Sym
from tracer.ir.program import Block
from tracer.ir.rewrite import postorder
from tracer.ir.walk import exprs_of, statements_in

_REPEATABLE = 40  # characters; a longer expression that is used twice gets a name
_LONGEST = 80  # and so does any operand beyond this


class Expressions:
    def __init__(self, source: Source, library: Library, body: Block) -> None:
        self.source, self.library = source, library
        self.lane: Sym | None = None
        roots = [e for s in statements_in(body) for e in exprs_of(s)]
        self._uses = Counter([*roots, *(a for e in postorder(roots) for a in e.args)])

    def __call__(self, root: Expr) -> Code:
        """This may declare variables, so call it where a statement can stand."""
        known = self.source.variables
        made: dict[Expr, Code] = {}

        def code(e: Expr) -> Code:
            if isinstance(e, Const):
                return constant(self.library, e)
            return made.get(e) or self.variable(e)

        for e in postorder((root,), lambda e: e.args and e not in known):
            made[e] = result = self._compute(e, code)
            costly = isinstance(e, Apply) and e.op.cost > 1
            repeated = self._uses[e] > 1 and (costly or len(result.text) > _REPEATABLE)
            if repeated or (len(result.text) > _LONGEST and e is not root):
                name = self.source.name(e, "t", unsigned=result.is_unsigned).name
                kind = "uint64_t" if result.is_unsigned else value_type(e.dtype)
                self.source.line(f"const {kind} {name} = {result.text};")
                del made[e]
        return code(root)

    def variable(self, key: object) -> Code:
        """The value of a variable, in the current lane if it has one for each."""
        name, variable = self.source.read(key), self.source.variables[key]
        if variable.by_lane:
            name = f"{name}[{self.source.read(self.lane)}]"
        return Code(name, is_unsigned=variable.unsigned)

    def _compute(self, e: Expr, code: Callable[[Expr], Code]) -> Code:
        if isinstance(e, Poly):
            return _polynomial(e, code)
        assert isinstance(e, Apply), f"the loop IR has no {type(e).__name__}"
        if e.op is ops.NONNEGATIVE and (comparison := _comparison(e.args[0], code)):
            return comparison
        operands = [code(a) for a in e.args]
        return operate(self.library, e.op, operands, [a.dtype for a in e.args], e.dtype)


def _comparison(difference: Expr, code: Callable[[Expr], Code]) -> Code | None:
    """`difference >= 0` as `n >= 2` or `n > i`, where that takes no arithmetic."""
    terms = dict(index.terms_of(difference))
    constant = terms.pop((), 0)
    sides = {scale: atoms[0] for atoms, scale in terms.items() if len(atoms) == 1}
    if len(sides) != len(terms) or not sides.keys() <= {1, -1} or abs(constant) >= 2**62:
        return None
    if len(sides) == 1:
        ((scale, atom),) = sides.items()
        bound = f">= {-constant}" if scale == 1 else f"<= {constant}"
        return Code(f"{code(atom).operand} {bound}", False)
    if constant in (0, -1):
        sign = ">" if constant else ">="
        return Code(f"{code(sides[1]).operand} {sign} {code(sides[-1]).operand}", False)
    return None


def _polynomial(e: Poly, code: Callable[[Expr], Code]) -> Code:
    """Indices wrap in the IR, so every operation here has an operand that makes it unsigned."""

    def product(atoms: Monomial, scale: int) -> Code:
        factors = sorted(map(code, atoms), key=lambda x: not x.is_unsigned)
        texts, is_unsigned = [x.tight for x in factors], any(x.is_unsigned for x in factors)
        if scale != 1 or not atoms:
            widened = (bool(atoms) and not is_unsigned) or scale >= 2**63
            texts.insert(0, f"{scale}ull" if widened else str(scale))
            is_unsigned |= widened
        elif len(atoms) > 1 and not is_unsigned:
            texts[0], is_unsigned = f"(uint64_t){texts[0]}", True
        return Code("*".join(texts), is_unsigned=is_unsigned)

    ordered = sorted(e.terms, key=lambda term: (term[1] < 0, not term[0]))
    if ordered[0][1] < 0:
        ordered.insert(0, ((), 0))
    terms = [product(atoms, abs(scale) % 2**64) for atoms, scale in ordered]
    text = terms[0].text
    if not any(term.is_unsigned for term in terms[:2]):
        text = f"(uint64_t){text}" if ordered[0][0] else f"{text}ull"
    for (_, scale), term in zip(ordered[1:], terms[1:], strict=True):
        text += f" {'-' if scale < 0 else '+'} {term.text}"
    return Code(text, is_tight=False, is_unsigned=True)
