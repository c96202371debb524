"""Helpers on integers and booleans. They wrap as NumPy's loops do, and none can trap."""

_ANY = """
bool equal_$s($T x, $T y) { return x == y; }

bool not_equal_$s($T x, $T y) { return x != y; }

bool less_$s($T x, $T y) { return x < y; }

bool less_equal_$s($T x, $T y) { return x <= y; }

bool greater_$s($T x, $T y) { return x > y; }

bool greater_equal_$s($T x, $T y) { return x >= y; }

$T maximum_$s($T x, $T y) { return x > y ? x : y; }

$T minimum_$s($T x, $T y) { return x < y ? x : y; }
"""

_INTEGERS = """
$T add_$s($T x, $T y) { return ($T)(($U)x + ($U)y); }

$T subtract_$s($T x, $T y) { return ($T)(($U)x - ($U)y); }

$T multiply_$s($T x, $T y) { return ($T)(($U)x * ($U)y); }

$T negative_$s($T x) { return ($T)(0 - ($U)x); }

$T invert_$s($T x) { return ($T)~x; }

$T left_shift_$s($T x, $T n) { return (uint64_t)n < $bits ? ($T)(($U)x << n) : 0; }

/* A negative exponent has been refused before this is called. */
$T power_$s($T base, $T exponent)
{
    $U result = 1, square = ($U)base;
    for ($U rest = ($U)exponent; rest != 0; rest >>= 1, square *= square)
        result *= rest & 1 ? square : 1;
    return ($T)result;
}
"""

_SIGNED = """
$U magnitude_$s($T x) { return x < 0 ? 0 - ($U)x : ($U)x; }

$T right_shift_$s($T x, $T n)
{
    const int count = (uint64_t)n < $bits ? (int)n : $bits - 1;
    return ($T)(x < 0 ? ~(~x >> count) : x >> count);
}

/* Rounds down, and takes a divisor below 1 as 1. */
$T quotient_$s($T x, $T y) { return y <= 1 ? x : x < 0 ? ~(~x / y) : x / y; }

bool multiply_overflows_$s($T x, $T y)
{
    const $U limit = ($U)$MAX + ((x < 0) != (y < 0));
    return y != 0 && magnitude_$s(x) > limit / magnitude_$s(y);
}

/* C leaves a float that does not fit undefined. This gives what x86 does. */
$T truncate_$s(double x)
{
    if ($bits == 64)
        return ($T)(fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN);
    return ($T)(fabs(x) < 0x1p31 ? (int32_t)x : INT32_MIN);
}
"""

_UNSIGNED = """
$T right_shift_$s($T x, $T n) { return n < $bits ? ($T)(x >> n) : 0; }

$T floor_divide_$s($T x, $T y) { return y == 0 ? 0 : x / y; }

uint8_t bitwise_count_$s($T x)
{
    uint8_t count = 0;
    for (; x != 0; x &= x - 1)
        count++;
    return count;
}

$T gcd_$s($T x, $T y) { return y == 0 ? x : gcd_$s(y, x % y); }

bool multiply_overflows_$s($T x, $T y) { return y != 0 && x > $MAX / y; }

/* By way of a signed integer, so that -1.0 wraps round as it does in NumPy. */
$T truncate_$s(double x)
{
    return x >= 0x1p63 && x < 0x1p64 ? ($T)(uint64_t)x : ($T)truncate_i64(x);
}
"""

HELPERS = {"biu": _ANY, "iu": _INTEGERS, "i": _SIGNED, "u": _UNSIGNED}
