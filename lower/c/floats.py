"""Helpers on real and complex floating-point numbers, and the rounding of float16."""

_FLOATS = """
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
"""

_COMPLEXES = """
$T complex_$s($R real, $R imag)
{
    return (union { $R parts[2]; $T whole; }){{real, imag}}.whole;
}

/* With the C library's own hypot, this has NumPy's bits. */
$T log1p_$s($T z)
{
    const $R a = creal$f(z) + 1, b = cimag$f(z);
    return complex_$s(log$f(hypot$f(a, b)), atan2$f(b, a));
}
"""

HELPERS = {"f": _FLOATS, "e": _HALVES, "c": _COMPLEXES}
