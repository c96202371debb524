"""Helpers on complex numbers, in the same steps as NumPy's loops.

C's own `*` and `/` treat infinities otherwise, and round otherwise.
"""

FUSED_MULTIPLY = """\
/* NumPy fuses these products on the CPU that this was written for. */
$T multiply_$s($T x, $T y)
{
    const $R a = creal$f(x), b = cimag$f(x), c = creal$f(y), d = cimag$f(y);
    return complex_$s(fma$f(a, c, -(b * d)), fma$f(a, d, b * c));
}"""

_COMPLEXES = """
$T complex_$s($R real, $R imag)
{
    return (union { $R parts[2]; $T whole; }){{real, imag}}.whole;
}

$T multiply_$s($T x, $T y)
{
    const $R a = creal$f(x), b = cimag$f(x), c = creal$f(y), d = cimag$f(y);
    return complex_$s(a * c - b * d, a * d + b * c);
}

$T square_$s($T z) { return multiply_$s(z, z); }

/* Smith's method. */
$T divide_$s($T x, $T y)
{
    const $R a = creal$f(x), b = cimag$f(x), c = creal$f(y), d = cimag$f(y);
    if (c == 0 && d == 0)
        return complex_$s(a / fabs$f(c), b / fabs$f(d));
    if (fabs$f(c) >= fabs$f(d)) {
        const $R ratio = d / c, scale = 1 / (c + d * ratio);
        return complex_$s((a + b * ratio) * scale, (b - a * ratio) * scale);
    }
    const $R ratio = c / d, scale = 1 / (d + c * ratio);
    return complex_$s((a * ratio + b) * scale, (b * ratio - a) * scale);
}

$T reciprocal_$s($T z)
{
    const $R a = creal$f(z), b = cimag$f(z);
    if (fabs$f(a) >= fabs$f(b)) {
        const $R ratio = b / a, norm = a + b * ratio;
        return complex_$s(1 / norm, -ratio / norm);
    }
    const $R ratio = a / b, norm = a * ratio + b;
    return complex_$s(ratio / norm, -1 / norm);
}

$T power_$s($T x, $T y)
{
    const $R n = creal$f(y);
    if (y == 0)
        return 1;
    if (x == 0)
        return n > 0 ? 0 : complex_$s(NAN, NAN);
    if (cimag$f(y) != 0 || !(fabs$f(n) < 100) || n != trunc$f(n))
        return cpow$f(x, y);
    if (n == 1 || n == 2 || n == 3)
        return n == 1 ? x : n == 2 ? square_$s(x) : multiply_$s(x, square_$s(x));
    $T result = 1;
    for (int rest = abs((int)n); rest != 0; rest >>= 1, x = square_$s(x))
        result = rest & 1 ? multiply_$s(result, x) : result;
    return n < 0 ? divide_$s(1, result) : result;
}

$T sign_$s($T z)
{
    const $R a = creal$f(z), b = cimag$f(z), size = hypot$f(a, b);
    if (isinf(a) && isinf(b))
        return complex_$s(NAN, NAN);
    if (isinf(size))
        return isinf(a) ? complex_$s(copysign$f(1, a), 0) : complex_$s(0, copysign$f(1, b));
    return size == 0 ? 0 : complex_$s(a / size, b / size);
}

$T scale_$s($T z, $R factor) { return complex_$s(creal$f(z) * factor, cimag$f(z) * factor); }

$T rint_$s($T z) { return complex_$s(rint$f(creal$f(z)), rint$f(cimag$f(z))); }

$T exp2_$s($T z) { return cexp$f(scale_$s(z, ($R)0.6931471805599453)); }

$T log2_$s($T z) { return scale_$s(clog$f(z), ($R)1.4426950408889634); }

$T log10_$s($T z) { return scale_$s(clog$f(z), ($R)0.4342944819032518); }

$T log1p_$s($T z)
{
    const $R a = creal$f(z) + 1, b = cimag$f(z);
    return complex_$s(log$f(hypot$f(a, b)), atan2$f(b, a));
}

$T expm1_$s($T z)
{
    const $R a = creal$f(z), b = cimag$f(z), half = sin$f(b / 2);
    return complex_$s(expm1$f(a) * cos$f(b) - 2 * half * half, exp$f(a) * sin$f(b));
}

bool isnan_$s($T z) { return isnan(creal$f(z)) || isnan(cimag$f(z)); }

bool isinf_$s($T z) { return isinf(creal$f(z)) || isinf(cimag$f(z)); }

bool isfinite_$s($T z) { return isfinite(creal$f(z)) && isfinite(cimag$f(z)); }

/* By the real parts, and where those tie by the imaginary ones. */
bool less_$s($T x, $T y)
{
    const $R a = creal$f(x), b = cimag$f(x), c = creal$f(y), d = cimag$f(y);
    return (a < c && !isnan(b) && !isnan(d)) || (a == c && b < d);
}

bool less_equal_$s($T x, $T y) { return less_$s(x, y) || x == y; }

bool greater_$s($T x, $T y) { return less_$s(y, x); }

bool greater_equal_$s($T x, $T y) { return less_equal_$s(y, x); }

$T maximum_$s($T x, $T y) { return isnan_$s(x) || less_equal_$s(y, x) ? x : y; }

$T minimum_$s($T x, $T y) { return isnan_$s(x) || less_equal_$s(x, y) ? x : y; }

$T fmax_$s($T x, $T y) { return isnan_$s(y) || less_equal_$s(y, x) ? x : y; }

$T fmin_$s($T x, $T y) { return isnan_$s(y) || less_equal_$s(x, y) ? x : y; }
"""

HELPERS = {"c": _COMPLEXES}
