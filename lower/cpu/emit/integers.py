"""Integer operations that take more than one instruction. None of them can trap."""

from __future__ import annotations

from lower.cpu.emit import floats
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import Value, constant, type_of


def absolute(b: Builder, x: Value) -> Value:
    return b.intrinsic("abs", x, flag="i1 false")


def shift(b: Builder, name: str, x: Value, count: Value) -> Value:
    """A count that is negative or past the width shifts everything out."""
    if name == "ashr":
        return b.binary(name, x, b.intrinsic("umin", count, x.bits - 1))
    if x.lanes == 1 or _scalar_if_uniform(count).lanes == 1 or b.unit.supports("avx2"):
        x = b.binary(name, x, count)
    else:
        # For SSE, LLVM would make 2**count as a float, which can raise the invalid flag.
        for step in (1 << k for k in range(x.bits.bit_length() - 1)):
            x = b.select(
                b.compare("ne", b.binary("and", count, step), 0), b.binary(name, x, step), x
            )
    return b.select(b.compare("ult", count, x.bits), x, 0)


def overflows(b: Builder, name: str, x: Value, y: Value) -> Value:
    record = f"{{{x.type}, {type_of('i1', x.lanes)}}}"
    both = b.pure(record, 1, f"call {record} @llvm.{name}.with.overflow({x}, {y})", x, y)
    return b.field(both, 1, "i1", x.lanes)


def power(b: Builder, base: Value, exponent: Value) -> Value:
    """The exponent is read as unsigned: a Check has already refused a negative one."""
    if exponent.integer is not None:
        result = base.like(1)
        for digit in f"{exponent.integer % (1 << base.bits):b}":
            result = b.binary("mul", result, result)
            result = b.binary("mul", result, base) if digit == "1" else result
        return result
    variables = [b.variable(base.kind, base.lanes) for _ in range(3)]
    for variable, value in zip(variables, (base.like(1), base, exponent), strict=True):
        b.store(variable, value)
    done = b.label()
    with b.loop() as head:
        result, square, rest = (b.load(variable, base.kind, base.lanes) for variable in variables)
        result = b.select(b.resize(rest, "i1"), b.binary("mul", result, square), result)
        square, rest = b.binary("mul", square, square), b.binary("lshr", rest, 1)
        for variable, value in zip(variables, (result, square, rest), strict=True):
            b.store(variable, value)
        b.branch(b.any(b.active(b.compare("ne", rest, 0))), head, done)
    b.start(done)
    return b.load(variables[0], base.kind, base.lanes)


def _multiply_high(b: Builder, x: Value, y: Value) -> Value:
    """The upper half of an unsigned 64-bit product."""
    if x.lanes == 1:
        product = b.binary("mul", b.resize(x, "i128"), b.resize(y, "i128"))
        return b.resize(b.binary("lshr", product, 64), "i64")

    def halves(v: Value) -> tuple[Value, Value]:
        return b.binary("and", v, 0xFFFFFFFF), b.binary("lshr", v, 32)

    def multiply_add(u: Value, v: Value, w: Value) -> Value:
        return b.binary("add", b.binary("mul", u, v), w)

    (x_low, x_high), (y_low, y_high) = halves(x), halves(y)
    middle, carry = halves(multiply_add(x_high, y_low, halves(b.binary("mul", x_low, y_low))[1]))
    other_carry = halves(multiply_add(x_low, y_high, middle))[1]
    return multiply_add(x_high, y_high, b.binary("add", carry, other_carry))


def _unsigned_quotient(b: Builder, x: Value, divisor: Value) -> Value:
    """The divisor is not 0. It is a scalar if it is the same in all lanes."""
    known = divisor.integer
    if known is not None and (x.lanes == 1 or x.bits < 64 or known.bit_count() == 1):
        return b.binary("udiv", x, divisor)
    if x.bits == 64 and divisor.lanes == 1 and (x.lanes > 1 or divisor.depth < x.depth):
        # Barrett's method: one real division, outside the loop, gives a guess at most 1 too low.
        inverse = b.binary("udiv", divisor.like(-1), divisor)
        guess = _multiply_high(b, x, b.splat(inverse, x.lanes))
        short = b.compare("uge", b.binary("sub", x, b.binary("mul", guess, divisor)), divisor)
        return b.binary("add", guess, b.resize(short, x.kind))
    if x.bits == 64 or x.lanes == 1:
        return b.binary("udiv", x, divisor)
    # No CPU divides vectors of integers, but a float with twice the bits gets the whole part right.
    kind, truncation = ("double", "fptoui") if x.bits == 32 else ("float", "fptosi")
    operands = [b.splat(b.convert("uitofp", v, kind), x.lanes) for v in (x, divisor)]
    with b.under(None):
        ratio = floats.exact(b, "fdiv", *operands)
    return b.resize(floats.constrained(b, truncation, "i32", ratio), x.kind)


def _scalar_if_uniform(x: Value) -> Value:
    """The scalar that all lanes hold, if there is one."""
    return x.scalar or x if x.constant is None else constant(x.kind, x.constant)


def _nonzero(b: Builder, x: Value) -> Value:
    return b.intrinsic("umax", x, 1) if x.integer is None else x.like(x.integer or 1)


def quotient(b: Builder, x: Value, y: Value) -> Value:
    """Signed and rounded down, with a divisor below 1 taken as 1."""
    y = b.intrinsic("smax", _scalar_if_uniform(y), 1)
    if y.integer is not None and y.integer.bit_count() == 1:
        return b.binary("ashr", x, y.integer.bit_length() - 1)
    sign = b.binary("ashr", x, x.bits - 1)
    return b.binary("xor", _unsigned_quotient(b, b.binary("xor", x, sign), y), sign)


def _signed_division(b: Builder, x: Value, y: Value, floor: bool) -> tuple[Value, Value]:
    if floor and y.integer is not None and y.integer > 0:
        whole = quotient(b, x, y)
        return whole, b.binary("sub", x, b.binary("mul", whole, y))
    size = absolute(b, y) if y.integer is None else y.like(abs(y.integer))
    whole = _unsigned_quotient(b, absolute(b, x), _nonzero(b, size))
    signs_differ = b.compare("slt", b.binary("xor", x, y), 0)
    whole = b.select(signs_differ, b.negate(whole), whole)
    rest = b.binary("sub", x, b.binary("mul", whole, y))
    if not floor:
        return whole, rest
    too_high = b.binary("and", signs_differ, b.compare("ne", rest, 0))
    whole = b.binary("sub", whole, b.resize(too_high, x.kind))
    return whole, b.select(too_high, b.binary("add", rest, y), rest)


def divide(b: Builder, name: str, signed: bool, x: Value, y: Value) -> Value:
    """`floor_divide`, `remainder` or `fmod`. Division by zero gives 0 and raises a flag."""
    y = _scalar_if_uniform(y)
    is_dear = x.lanes > 1 and x.bits == 64 and (y.integer is None or y.integer.bit_count() > 1)
    if name == "remainder" and signed and y.lanes == 1 and is_dear:
        return _periodic_remainder(b, x, y)
    return _divide(b, name, signed, x, y)


def _periodic_remainder(b: Builder, x: Value, period: Value) -> Value:
    """`x % period`. A periodic index is seldom a whole period out, and then needs no division."""
    usable = b.compare("ult", b.binary("sub", period, 1), 1 << 61)
    # Signs are tested throughout, since AVX2 is slow to compare 64-bit integers.
    above, below = b.binary("add", x, period), b.binary("sub", x, period)
    room = b.binary("sub", b.binary("sub", period, 1), below)
    signs = b.binary("or", b.binary("or", above, room), b.select(usable, period.like(0), -1))
    is_far, result = b.compare("slt", signs, 0), b.variable(x.kind, x.lanes)

    def by_steps() -> None:
        raised = b.select(b.compare("slt", x, 0), above, x)
        b.store(result, b.select(b.compare("slt", below, 0), raised, below))

    def by_division() -> None:
        b.store(result, _divide(b, "remainder", True, x, period))

    b.either(b.any(b.active(is_far)), by_division, by_steps)
    return b.load(result, x.kind, x.lanes)


def _divide(b: Builder, name: str, signed: bool, x: Value, y: Value) -> Value:
    if signed:
        whole, rest = _signed_division(b, x, y, floor=name != "fmod")
    else:
        whole = _unsigned_quotient(b, x, _nonzero(b, y))
        rest = b.binary("sub", x, b.binary("mul", whole, y))
    result = whole if name == "floor_divide" else rest
    if signed and name == "floor_divide" and y.integer in (None, -1):
        with b.when(b.any(b.compare("eq", y, -1)), rarely=True):
            lowest = b.compare("eq", x, 1 << (x.bits - 1))
            floats.raise_flag(b, "over", b.binary("and", lowest, b.compare("eq", y, -1)))
    if y.integer:
        return result
    by_zero = b.compare("eq", y, 0)
    with b.under(b.mask if y.lanes > 1 else None):
        floats.raise_flag(b, "divide", by_zero)
    return b.select(by_zero, x.like(0), result)
