"""float16: an i16 in memory, and in registers a float that is rounded after each operation."""

from __future__ import annotations

from lower.cpu.emit import floats
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import Value

_DROPPED = 13  # bits of a float's fraction that a half lacks
_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL = _REBIAS + (1 << 23)
_INFINITY, _NAN, _SIGN = 0x7C00, 0x7E00, 0x8000


def from_bits(b: Builder, bits: Value) -> Value:
    # The instruction converts four halves at least, and stale ones can raise a flag.
    if b.unit.supports("f16c") and bits.lanes >= 4:
        x = b.convert("fpext", b.convert("bitcast", bits, "half"), "float")
    else:
        x = _widen(b, b.resize(bits, "i32"))
    b.remember(("half bits", x), bits)
    return x


def to_bits(b: Builder, x: Value) -> Value:
    """Round a float or a double to the nearest half."""
    bits: Value | None = b.known.get(("half bits", x))
    if bits is not None:
        return bits
    if x.kind == "double":
        x = _round_to_odd(b, x)
    if b.unit.supports("f16c"):
        return _narrow_natively(b, x)
    return b.resize(_narrow(b, x), "i16")


def _narrow_natively(b: Builder, x: Value) -> Value:
    x = x if b.mask is None else b.select(b.mask, x, 0)
    with b.under(None):
        return floats.by_register(
            b, lambda part: floats.bits_of(b, floats.exact(b, "fptrunc", part, kind="half")), x
        )


def rounded(b: Builder, x: Value) -> Value:
    return from_bits(b, to_bits(b, x))


def _round_to_odd(b: Builder, x: Value) -> Value:
    """A float that rounds to the same half as the double: its last bit tells of those it lost."""
    bits, lost = floats.bits_of(b, x), (1 << 29) - 1
    sticky = b.binary("add", b.binary("and", bits, lost), lost)
    bits = b.binary("and", b.binary("or", bits, sticky), ~lost)
    return floats.exact(b, "fptrunc", b.convert("bitcast", bits, "double"), kind="float")


def _widen(b: Builder, bits: Value) -> Value:
    size = b.binary("and", bits, _SIGN - 1)
    rebias = b.select(b.compare("sge", size, _INFINITY), size.like(2 * _REBIAS), _REBIAS)
    normal = b.binary("add", b.binary("shl", size, _DROPPED), rebias)
    count = b.convert("sitofp", size, "float")
    with b.under(None):
        subnormal = floats.bits_of(b, floats.exact(b, "fmul", count, count.like(2.0**-24)))
    unsigned = b.select(b.compare("slt", size, 1 << 10), subnormal, normal)
    sign = b.binary("shl", b.binary("and", bits, _SIGN), 16)
    return b.convert("bitcast", b.binary("or", unsigned, sign), "float")


def _narrow(b: Builder, x: Value) -> Value:
    size = floats.magnitude(b, x)
    odd = b.binary("and", b.binary("lshr", size, _DROPPED), 1)
    nudged = b.binary("add", b.binary("add", size, (1 << (_DROPPED - 1)) - 1 - _REBIAS), odd)
    normal = b.binary("ashr", nudged, _DROPPED)
    overflows = b.compare("sge", normal, _INFINITY)
    floats.raise_flag(b, "over", b.binary("and", overflows, floats.isfinite(b, x)))

    # The last bit of 0.5 is worth one subnormal half, so adding 0.5 does the rounding.
    tiny, one_half = b.compare("slt", size, _SMALLEST_NORMAL), x.like(0.5)
    with b.under(tiny):
        shifted = floats.exact(b, "fadd", floats.absolute(b, x), one_half)
        kept = floats.exact(b, "fsub", shifted, one_half)
    subnormal = b.binary("sub", floats.bits_of(b, shifted), floats.bits_of(b, one_half))
    inexact = b.compare("ne", floats.bits_of(b, kept), size)
    floats.raise_flag(b, "under", b.binary("and", tiny, inexact))

    unsigned = b.select(tiny, subnormal, b.select(overflows, size.like(_INFINITY), normal))
    unsigned = b.select(floats.isnan(b, x), size.like(_NAN), unsigned)
    return b.binary(
        "or", unsigned, b.binary("and", b.binary("lshr", floats.bits_of(b, x), 16), _SIGN)
    )
