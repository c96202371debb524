"""The instructions that generated kernels are written in.

numba's own operators widen small integers to 64 bits, check for negative indices and cannot ask
for a wide access. Each function here is one or two LLVM instructions on operands of one type.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.cuda.extending import intrinsic

# (LLVM builder, numba type of the first operand, LLVM type of the result, *operands) -> result
Build = Callable[..., Any]
_WORD = ir.IntType(32)


def _instruction(arity: int, build: Build, result: Callable[..., Any] = lambda x, *_: x) -> Any:
    def typed(*operands: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            goal = context.get_value_type(signature.return_type)
            value = build(builder, signature.args[0], goal, *values)
            return context.get_dummy_value() if signature.return_type == types.void else value

        return result(*operands)(*operands), lower

    # numba reads the number of operands from the function's signature.
    by_arity: dict[int, Any] = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        3: lambda _, a, b, c: typed(a, b, c),
        4: lambda _, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(by_arity[arity])


def _is_signed(kind: Any) -> bool:
    return isinstance(kind, types.Integer) and bool(kind.signed)


def _binary(signed: str, unsigned: str = "", floating: str = "") -> Any:
    def build(builder: Any, kind: Any, goal: Any, x: Any, y: Any) -> Any:
        name = signed if _is_signed(kind) else unsigned or signed
        return getattr(builder, floating if isinstance(kind, types.Float) else name)(x, y)

    return _instruction(2, build)


def _compare(builder: Any, kind: Any, relation: str, x: Any, y: Any) -> Any:
    if isinstance(kind, types.Float):
        return (builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered)(
            relation, x, y
        )
    return (builder.icmp_signed if _is_signed(kind) else builder.icmp_unsigned)(relation, x, y)


def _comparison(relation: str) -> Any:
    return _instruction(
        2, lambda b, kind, _, x, y: _compare(b, kind, relation, x, y), lambda *_: types.boolean
    )


def _extreme(relation: str) -> Any:
    return _instruction(
        2, lambda b, kind, _, x, y: b.select(_compare(b, kind, relation, x, y), x, y)
    )


add = _binary("add", floating="fadd")
sub = _binary("sub", floating="fsub")
mul = _binary("mul", floating="fmul")
div = _binary("sdiv", "udiv", "fdiv")
both, either, differ = _binary("and_"), _binary("or_"), _binary("xor")
shl, shr = _binary("shl"), _binary("ashr", "lshr")
lt, le, eq, ne = map(_comparison, ("<", "<=", "==", "!="))
smaller, larger = _extreme("<"), _extreme(">")
select = _instruction(3, lambda b, _, goal, c, x, y: b.select(c, x, y), lambda c, x, y: x)


def _convert(builder: Any, kind: Any, goal: Any, x: Any, signed_goal: bool) -> Any:
    if x.type == goal:
        return x
    to_integer = isinstance(goal, ir.IntType)
    if isinstance(kind, types.Float):
        if to_integer:
            return (builder.fptosi if signed_goal else builder.fptoui)(x, goal)
        return (builder.fpext if kind.bitwidth == 32 else builder.fptrunc)(x, goal)
    if not to_integer:
        return (builder.sitofp if _is_signed(kind) else builder.uitofp)(x, goal)
    if goal.width < x.type.width:
        return builder.trunc(x, goal)
    return (builder.sext if _is_signed(kind) else builder.zext)(x, goal)


def _for_type(kind: Any) -> dict[str, Any]:
    def bitcast(builder: Any, _: Any, goal: Any, x: Any) -> Any:
        return builder.bitcast(x, goal)

    def convert(builder: Any, source: Any, goal: Any, x: Any) -> Any:
        return _convert(builder, source, goal, x, _is_signed(kind))

    return {
        f"to_{kind}": _instruction(1, convert, lambda _: kind),
        f"bits_as_{kind}": _instruction(1, bitcast, lambda _: kind),
        f"pointer_to_{kind}": _instruction(1, bitcast, lambda _: types.CPointer(kind)),
    }


for _kind in (*types.integer_domain, *types.real_domain):
    globals().update(_for_type(_kind))


@intrinsic  # type: ignore[untyped-decorator]
def start_of(_: Any, array: Any) -> Any:
    """The first byte of a shared or local array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), lower


@intrinsic  # type: ignore[untyped-decorator]
def no_unrolling(_: Any) -> Any:
    """Keeps the loop around it as it is, in NVVM and in ptxas."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pragma = ir.InlineAsm(
            ir.FunctionType(ir.VoidType(), []), r".pragma \22nounroll\22;", "", True
        )
        set.add(builder.call(pragma, []).attributes, "noduplicate")  # llvmlite does not list it
        return context.get_dummy_value()

    return types.void(), lower


def _element(builder: Any, pointer: Any, index: Any, offset: Any) -> Any:
    """The constant `offset` is added in 64 bits, so that it can become part of the instruction."""
    return builder.gep(builder.gep(pointer, [index]), [offset])


def _load_run(count: int) -> Any:
    def build(builder: Any, kind: Any, goal: Any, *place: Any) -> Any:
        pointer = _element(builder, *place)
        vector = ir.VectorType(goal.element, count).as_pointer()
        run = builder.load(builder.bitcast(pointer, vector), align=count * kind.dtype.bitwidth // 8)
        result = goal(ir.Undefined)
        for k in range(count):
            result = builder.insert_value(result, builder.extract_element(run, _WORD(k)), k)
        return result

    return _instruction(3, build, lambda pointer, *_: types.UniTuple(pointer.dtype, count))


def _store_run(builder: Any, kind: Any, _: Any, *operands: Any) -> None:
    *place, values = operands
    count = values.type.count
    run = ir.VectorType(values.type.element, count)(ir.Undefined)
    for k in range(count):
        run = builder.insert_element(run, builder.extract_value(values, k), _WORD(k))
    pointer = builder.bitcast(_element(builder, *place), run.type.as_pointer())
    builder.store(run, pointer, align=count * kind.dtype.bitwidth // 8)


def _effect(build: Build) -> Any:
    return _instruction(4, build, lambda *_: types.void)


def _atomic(signed: str, unsigned: str = "") -> Any:
    def build(builder: Any, kind: Any, _: Any, *operands: Any) -> None:
        name = signed if _is_signed(kind.dtype) else unsigned or signed
        builder.atomic_rmw(name, _element(builder, *operands[:3]), operands[3], "monotonic")

    return _effect(build)


# All of these take a pointer, an index and a constant offset, in elements.
advance = _instruction(3, lambda b, kind, goal, *place: _element(b, *place))
load = _instruction(3, lambda b, kind, goal, *at: b.load(_element(b, *at)), lambda p, *_: p.dtype)
load2, load4 = _load_run(2), _load_run(4)
store = _effect(lambda b, kind, goal, *operands: b.store(operands[3], _element(b, *operands[:3])))
store_run = _effect(_store_run)
atomic_add = _atomic("add")
atomic_minimum, atomic_maximum = _atomic("min", "umin"), _atomic("max", "umax")
atomic_bitwise_and, atomic_bitwise_or, atomic_bitwise_xor = map(_atomic, ("and", "or", "xor"))
