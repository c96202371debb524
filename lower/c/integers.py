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

$T fmax_$s($T x, $T y) { return maximum_$s(x, y); }

$T fmin_$s($T x, $T y) { return minimum_$s(x, y); }
"""

_INTEGERS = """
$T add_$s($T x, $T y) { return ($T)(($U)x + ($U)y); }

$T subtract_$s($T x, $T y) { return ($T)(($U)x - ($U)y); }

$T multiply_$s($T x, $T y) { return ($T)(($U)x * ($U)y); }

$T square_$s($T x) { return multiply_$s(x, x); }

$T negative_$s($T x) { return ($T)(0 - ($U)x); }

$T invert_$s($T x) { return ($T)~x; }

$T reciprocal_$s($T x) { return truncate_$s(1.0 / (double)x); }

$T left_shift_$s($T x, $T n) { return (uint64_t)n < $bits ? ($T)(($U)x << n) : 0; }

/* A negative exponent has been refused before this is called. */
$T power_$s($T base, $T exponent)
{
    $U result = 1, square = ($U)base;
    for ($U rest = ($U)exponent; rest != 0; rest >>= 1, square *= square)
        result *= rest & 1 ? square : 1;
    return ($T)result;
}

uint8_t bitwise_count_$s($T x)
{
    uint8_t count = 0;
    for ($U rest = magnitude_$s(x); rest != 0; rest &= rest - 1)
        count++;
    return count;
}

$T gcd_$s($T x, $T y)
{
    $U a = magnitude_$s(x), b = magnitude_$s(y);
    while (a != 0) {
        const $U rest = b % a;
        b = a;
        a = rest;
    }
    return ($T)b;
}

$T lcm_$s($T x, $T y)
{
    const $U divisor = magnitude_$s(gcd_$s(x, y));
    return divisor == 0 ? 0 : ($T)(magnitude_$s(x) / divisor * magnitude_$s(y));
}
"""

_SIGNED = """
$U magnitude_$s($T x) { return x < 0 ? 0 - ($U)x : ($U)x; }

$T absolute_$s($T x) { return ($T)magnitude_$s(x); }

$T sign_$s($T x) { return ($T)((x > 0) - (x < 0)); }

$T right_shift_$s($T x, $T n)
{
    const int count = (uint64_t)n < $bits ? (int)n : $bits - 1;
    return ($T)(x < 0 ? ~(~x >> count) : x >> count);
}

$T fmod_$s($T x, $T y) { return y == 0 || y == -1 ? 0 : ($T)(x % y); }

$T remainder_$s($T x, $T y)
{
    const $T rest = fmod_$s(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? ($T)(rest + y) : rest;
}

$T floor_divide_$s($T x, $T y)
{
    if (y == 0 || y == -1)
        return y == 0 ? 0 : negative_$s(x);
    return ($T)(x / y - (x % y != 0 && (x < 0) != (y < 0)));
}

/* Rounds down, and takes a divisor below 1 as 1. */
$T quotient_$s($T x, $T y) { return y <= 1 ? x : x < 0 ? ~(~x / y) : x / y; }

bool add_overflows_$s($T x, $T y) { return y < 0 ? x < $MIN - y : x > $MAX - y; }

bool subtract_overflows_$s($T x, $T y) { return y < 0 ? x > $MAX + y : x < $MIN + y; }

bool multiply_overflows_$s($T x, $T y)
{
    const $U limit = ($U)$MAX + ((x < 0) != (y < 0));
    return y != 0 && magnitude_$s(x) > limit / magnitude_$s(y);
}

/* The sign of x - y. */
int compare_$s($T x, uint64_t y) { return x < 0 || (uint64_t)x < y ? -1 : (uint64_t)x > y; }

/* C leaves a float that does not fit undefined. This gives what x86 does. */
$T truncate_$s(double x)
{
    if ($bits == 64)
        return ($T)(fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN);
    return ($T)(fabs(x) < 0x1p31 ? (int32_t)x : INT32_MIN);
}
"""

_UNSIGNED = """
$U magnitude_$s($T x) { return x; }

$T sign_$s($T x) { return x != 0; }

$T right_shift_$s($T x, $T n) { return n < $bits ? ($T)(x >> n) : 0; }

$T fmod_$s($T x, $T y) { return y == 0 ? 0 : x % y; }

$T remainder_$s($T x, $T y) { return fmod_$s(x, y); }

$T floor_divide_$s($T x, $T y) { return y == 0 ? 0 : x / y; }

bool add_overflows_$s($T x, $T y) { return x > $MAX - y; }

bool subtract_overflows_$s($T x, $T y) { return x < y; }

bool multiply_overflows_$s($T x, $T y) { return y != 0 && x > $MAX / y; }

/* By way of a signed integer, so that -1.0 wraps round as it does in NumPy. */
$T truncate_$s(double x)
{
    return x >= 0x1p63 && x < 0x1p64 ? ($T)(uint64_t)x : ($T)truncate_i64(x);
}
"""

HELPERS = {"biu": _ANY, "iu": _INTEGERS, "i": _SIGNED, "u": _UNSIGNED}
