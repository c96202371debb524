"""Helpers on real floating-point numbers, in the same steps as NumPy's loops."""

_FLOATS = """
$T maximum_$s($T x, $T y) { return y > x || isnan(y) ? y : x; }

$T minimum_$s($T x, $T y) { return y < x || isnan(y) ? y : x; }

$T fmax_$s($T x, $T y) { return y > x || isnan(x) ? y : x; }

$T fmin_$s($T x, $T y) { return y < x || isnan(x) ? y : x; }

$T square_$s($T x) { return x * x; }

$T sign_$s($T x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; }

$T heaviside_$s($T x, $T at_zero) { return x > 0 ? 1 : x < 0 ? 0 : x == 0 ? at_zero : x; }

$T deg2rad_$s($T x) { return x * (($T)3.141592653589793 / 180); }

$T rad2deg_$s($T x) { return x * (180 / ($T)3.141592653589793); }

$T remainder_$s($T x, $T y)
{
    const $T rest = fmod$f(x, y);
    return rest == 0 ? copysign$f(0, y) : y != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

$T floor_divide_$s($T x, $T y)
{
    if (y == 0)
        return x / y;
    const $T rest = fmod$f(x, y);
    $T ratio = (x - rest) / y;
    if (rest != 0 && (rest < 0) != (y < 0))
        ratio -= 1;
    const $T whole = floor$f(ratio);
    return ratio == 0 ? copysign$f(0, x / y) : ratio - whole > 0.5f ? whole + 1 : whole;
}

$T logaddexp_$s($T x, $T y)
{
    if (x == y)
        return x + ($T)0.6931471805599453;
    return maximum_$s(x, y) + log1p$f(exp$f(-fabs$f(x - y)));
}

$T logaddexp2_$s($T x, $T y)
{
    if (x == y)
        return x + 1;
    return maximum_$s(x, y) + ($T)1.4426950408889634 * log1p$f(exp2$f(-fabs$f(x - y)));
}

$T spacing_$s($T x) { return isinf(x) ? NAN : nextafter$f(x, x < 0 ? -INFINITY : INFINITY) - x; }

$T ldexp_$s($T x, int64_t n) { return ldexp$f(x, n > 9999 ? 9999 : n < -9999 ? -9999 : (int)n); }

$T fraction_$s($T x) { return modf$f(x, &x); }

$T mantissa_$s($T x) { return frexp$f(x, &(int){0}); }

int32_t exponent_$s($T x) { return x != 0 && isfinite(x) ? ilogb$f(x) + 1 : 0; }
"""

_HALVES = """
float from_bits_$s(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent == 0  ? ldexpf((float)fraction, -24)
                                      : ldexpf((float)(fraction + 1024), exponent - 25);
    return bits >> 15 ? -size : size;
}

/* The nearest float16, with ties to even. */
uint16_t to_bits_$s(double x)
{
    const int sign = signbit(x) ? 0x8000 : 0;
    const double size = fabs(x);
    if (!(size < 65520))
        return (uint16_t)(sign | (isnan(x) ? 0x7E00 : 0x7C00));
    const int exponent = size < 0x1p-14 ? -14 : ilogb(size);
    return (uint16_t)(sign | (((exponent + 14) << 10) + (int)rint(ldexp(size, 10 - exponent))));
}

float round_$s(double x) { return from_bits_$s(to_bits_$s(x)); }

float nextafter_$s(float x, float y)
{
    if (isnan(x) || isnan(y) || x == y)
        return isnan(y) ? y : x;
    if (x == 0)
        return copysignf(0x1p-24f, y);
    return from_bits_$s((uint16_t)(to_bits_$s(x) + ((x < y) == (x > 0) ? 1 : -1)));
}

float spacing_$s(float x) { return isinf(x) ? NAN : nextafter_$s(x, INFINITY) - x; }
"""

HELPERS = {"f": _FLOATS, "e": _HALVES}
