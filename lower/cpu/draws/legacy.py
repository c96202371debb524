"""RandomState's distributions, which NumPy has frozen and does not export.

Each must round as NumPy's does, so the order of every operation matters.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from lower.cpu.draws.body import Body, Place, libm, resized
from lower.cpu.draws.samplers import Filling, Writer, each
from lower.cpu.draws.streams import Stream
from lower.cpu.math.code import Value, intrinsic, where

_log, _log1p, _exp, _pow = (partial(libm, name) for name in ("log", "log1p", "exp", "pow"))
_sqrt, _floor, _ceil = (partial(intrinsic, name) for name in ("sqrt", "floor", "ceil"))

_PAIRS = 256  # of Gaussians that are made together


def _real(g: Stream) -> Value:
    return g.apart("double", type(g).real)


def _whole(x: Value) -> Value:
    """As x86 casts: what does not fit gives the least integer."""
    return where(abs(x) < 2.0**63, x.convert("fptosi", "i64"), -(2**63))


def _exponential(g: Stream) -> Value:
    return -_log(1.0 - g.real())


def _point(g: Stream) -> tuple[Value, Value, Value]:
    """In a square, and whether it is in the disc as well."""
    x, y = (2.0 * g.real() - 1.0 for _ in range(2))
    square = x * x + y * y
    return x, y, (square < 1.0) & square.differs(0.0)


def _stretched(x: Value, y: Value) -> tuple[Value, Value]:
    """Marsaglia's method: a point in the disc gives two Gaussians."""
    square = x * x + y * y
    factor = _sqrt(-2.0 * _log(square) / square)
    return factor * y, factor * x


def _polar(g: Stream, spare: Value) -> Value:
    with g.c.loop() as loop:
        x, y, is_inside = _point(g)
        loop.leave_if(is_inside)
    first, second = _stretched(x, y)
    Place(spare, "i32").set(1)
    g.c.place(spare, "double", 8).set(second)
    return first


def _gaussian(g: Stream, spare: Value) -> Value:
    is_there, kept = Place(spare, "i32"), g.c.place(spare, "double", 8)

    def take() -> Value:
        value = kept.get()
        is_there.set(0)
        kept.set(0.0)
        return value

    return g.c.choose(is_there.get().differs(0), take, lambda: g.apart("double", _polar, spare))


def _small_gamma(g: Stream, shape: Value) -> Value:
    result = g.c.variable("double")
    with g.c.loop() as loop:
        u, limit = _real(g), g.c.variable("double", -_log(1.0 - _real(g)))

        def in_tail() -> Value:
            y = -_log((1.0 - u) / shape)
            limit.set(limit.get() + y)
            return 1.0 - shape + shape * y

        result.set(_pow(g.c.choose(1.0 - shape >= u, lambda: u, in_tail), 1.0 / shape))
        loop.leave_if(limit.get() >= result.get())
    return result.get()


def _large_gamma(g: Stream, spare: Value, shape: Value) -> Value:
    """Marsaglia and Tsang's method."""
    mode = shape - 1.0 / 3.0
    slope = 1.0 / _sqrt(9.0 * mode)
    with g.c.loop() as loop:
        x = _gaussian(g, spare)
        root = 1.0 + slope * x
        loop.restart_if(root.like(0.0) >= root)
        cube, u = root * root * root, g.real()
        loop.leave_if(u < 1.0 - 0.0331 * (x * x) * (x * x))
        loop.leave_if(_log(u) < 0.5 * x * x + mode * (1.0 - cube + _log(cube)))
    return mode * cube


def _any_gamma(g: Stream, spare: Value, shape: Value) -> Value:
    choose = g.c.choose

    def small() -> Value:
        return choose(shape.equals(0.0), lambda: shape.like(0.0), lambda: _small_gamma(g, shape))

    def other() -> Value:
        return choose(shape < 1.0, small, lambda: _large_gamma(g, spare, shape))

    return choose(shape.equals(1.0), lambda: _exponential(g), other)


def _normal(f: Filling) -> Value:
    return _gaussian(f.g, f.kept)


def _normals(f: Filling) -> None:
    """The points come first, without a branch, so that no logarithm waits for a rejection."""
    if f.count is None:
        return f.run(lambda: _normal(f))
    c, filled = f.c, f.c.variable("i64", 0)

    def pair_at(position: Value) -> list[Place]:
        return [c.place(f.out, "double", offset, position) for offset in (0, 8)]

    with c.loop() as loop:
        first = filled.get()
        loop.leave_if(first >= f.count)
        pairs = intrinsic("smin", f.count - first >> 1, _PAIRS)
        is_alone = Place(f.kept, "i32").get().differs(0) | pairs.equals(0)
        with c.when(is_alone):
            pair_at(first)[0].set(_normal(f))
            filled.set(first + 1)
        loop.restart_if(is_alone)
        end = first + 2 * pairs
        with f.g.at_hand(3 * pairs), c.loop() as attempts:
            *point, is_inside = _point(f.g)
            for place, value in zip(pair_at(filled.get()), point, strict=True):
                place.set(value)
            filled.set(filled.get() + 2 * resized(is_inside, "i64"))
            attempts.leave_if(filled.get() >= end)
        with c.count(first, end, 2) as position:
            places = pair_at(position)
            for place, value in zip(places, _stretched(*map(Place.get, places)), strict=True):
                place.set(value)


def _gamma(f: Filling, shape: Value) -> Value:
    return f.g.apart("double", _any_gamma, f.kept, shape)


def _chisquare(f: Filling, freedom: Value) -> Value:
    return 2.0 * _gamma(f, freedom / 2.0)


def _student(f: Filling, freedom: Value) -> Value:
    return _sqrt(freedom / 2.0) * _normal(f) / _sqrt(_gamma(f, freedom / 2.0))


def _beta(f: Filling, a: Value, b: Value) -> Value:
    def by_gammas() -> Value:
        x = _gamma(f, a)
        return x / (x + _gamma(f, b))

    def by_powers() -> Value:
        """Jöhnk's method, in logarithms if both powers underflow."""
        with f.c.loop() as loop:
            u, v = _real(f.g), _real(f.g)
            x = _pow(u, 1.0 / a)
            total = x + _pow(v, 1.0 / b)
            loop.leave_if(total.like(1.0) >= total)

        def by_logarithms() -> Value:
            p, q = _log(u) / a, _log(v) / b
            larger = where(p > q, p, q)
            return _exp(p - larger - _log(_exp(p - larger) + _exp(q - larger)))

        return f.c.choose(total > 0.0, lambda: x / total, by_logarithms)

    return f.c.choose((a.like(1.0) >= a) & (b.like(1.0) >= b), by_powers, by_gammas)


def _weibull(f: Filling, a: Value) -> Value:
    return f.c.choose(a.equals(0.0), lambda: a.like(0.0), lambda: _pow(_exponential(f.g), 1.0 / a))


def _wald(f: Filling, mean: Value, scale: Value) -> Value:
    z = _normal(f)
    y = mean * z * z
    x = mean + mean / (2.0 * scale) * (y - _sqrt(4.0 * scale * y + y * y))
    return where(mean / (mean + x) >= _real(f.g), x, mean * mean / x)


def _geometric(f: Filling, p: Value) -> Value:
    c, u = f.c, f.g.real()
    with f.ahead():
        decay = _log(1.0 - p)

    def search() -> Value:
        trials, term, total = c.variable("i64", 1), c.variable("double", p), c.variable("double", p)
        with c.loop() as loop:
            loop.leave_if(~(u > total.get()))
            term.set(term.get() * (1.0 - p))
            total.set(total.get() + term.get())
            trials.set(trials.get() + 1)
        return trials.get()

    return c.choose(p >= 1.0 / 3.0, search, lambda: _whole(_ceil(_log1p(-u) / decay)))


def _negative_binomial(f: Filling, n: Value, p: Value) -> Value:
    return f.call_numpy("i64", f.g.for_numpy(), (1.0 - p) / p * _gamma(f, n))


def _binomial(f: Filling, n: Value, p: Value) -> Value:
    is_mirrored = p > 0.5
    rarer = where(is_mirrored, 1.0 - p, p)
    is_large = rarer * n.to_float() > 30.0
    count = f.c.choose(is_large, lambda: _btpe(f, n, rarer), lambda: _inversion(f, n, rarer))
    return where(is_mirrored, n - count, count)


def _set_up(f: Filling, n: Value, p: Value, compute: Callable[[], list[Value]]) -> list[Value]:
    """Numbers that depend on the parameters alone, which are often those of the last draw."""
    c, key = f.c, (n + 1, p.bits())  # zeros are no key
    known = [c.place(f.kept, "i64", 8 * k).get() for k in range(2)]
    with c.when(known[0].differs(key[0]) | known[1].differs(key[1])):
        numbers = compute()
        for k, value in enumerate((*key, *numbers)):
            c.place(f.kept, value.kind, 8 * k).set(value)
    return [c.place(f.kept, value.kind, 8 * k).get() for k, value in enumerate(numbers, 2)]


def _inversion(f: Filling, n: Value, p: Value) -> Value:
    c, q, size = f.c, 1.0 - p, n.to_float()

    def bounds() -> list[Value]:
        reach = size * p + 10.0 * _sqrt(size * p * q + 1.0)
        return [_exp(size * _log(q)), _whole(where(size < reach, size, reach))]

    of_none, most = _set_up(f, n, p, bounds)
    with c.loop() as attempts:
        count, chance = c.variable("i64", 0), c.variable("double", of_none)
        u = c.variable("double", f.g.real())
        with c.loop():
            attempts.leave_if(~(u.get() > chance.get()))
            count.set(k := count.get() + 1)
            attempts.restart_if(k > most)
            u.set(u.get() - chance.get())
            chance.set((n - k + 1).to_float() * p * chance.get() / (k.to_float() * q))
    return count.get()


def _btpe(f: Filling, n: Value, p: Value) -> Value:
    """Kachitvichyanukul and Schmeiser's hat: a triangle, parallelograms and exponential tails."""
    c, q, size = f.c, 1.0 - p, n.to_float()
    peak, variance = size * p + p, size * p * q
    mode = _floor(peak)
    middle = mode + 0.5

    def hat() -> list[Value]:
        triangle = _floor(2.195 * _sqrt(variance) - 4.6 * q) + 0.5
        left, right = middle - triangle, middle + triangle
        height = 0.134 + 20.5 / (15.3 + mode)
        slopes = (peak - left) / (peak - left * p), (right - peak) / (right * q)
        rates = [a * (1.0 + a / 2.0) for a in slopes]
        body = triangle * (1.0 + 2.0 * height)
        with_left = body + height / rates[0]
        return [triangle, height, *rates, body, with_left, with_left + height / rates[1]]

    triangle, height, left_rate, right_rate, body, with_left, area = _set_up(f, n, p, hat)
    left, right = middle - triangle, middle + triangle
    count = c.variable("i64")
    with c.loop() as loop:
        u, v = f.g.real() * area, f.g.real()
        count.set(_whole(_floor(middle - triangle * v + u)))
        loop.leave_if(~(u > triangle))

        def beside() -> Value:
            x = left + (u - triangle) / height
            level = v * height + 1.0 - abs(mode - x + 0.5) / triangle
            loop.restart_if(level > 1.0)
            count.set(_whole(_floor(x)))
            return level

        def in_tail() -> Value:
            is_right, fall = u > with_left, _log(v)
            x = where(is_right, right - fall / right_rate, left + fall / left_rate)
            count.set(y := _whole(_floor(x)))
            loop.restart_if(where(is_right, y > n, y < 0) | v.equals(0.0))
            start, rate = where(is_right, with_left, body), where(is_right, right_rate, left_rate)
            return v * (u - start) * rate

        level = c.choose(u > body, in_tail, beside)
        loop.leave_if(_is_under_density(c, level, count.get(), _whole(mode), n, p, variance))
    return count.get()


def _is_under_density(
    c: Body, level: Value, y: Value, mode: Value, n: Value, p: Value, variance: Value
) -> Value:
    """Whether `level` is at most the chance of `y` over that of the mode."""
    q, is_above = 1.0 - p, y > mode
    gap = where(is_above, y - mode, mode - y)
    k = gap.to_float()

    def by_terms() -> Value:
        odds, ratio = p / q, c.variable("double", 1.0)
        first = where(is_above, mode, y) + 1
        with c.count(first, first + gap) as i:
            term = odds * (n + 1).to_float() / i.to_float() - odds
            ratio.set(where(is_above, ratio.get() * term, ratio.get() / term))
        return ~(level > ratio.get())

    def by_bounds() -> Value:
        slack = k / variance * ((k * (k / 3.0 + 0.625) + 1.0 / 6.0) / variance + 0.5)
        guess, wanted = (-gap * gap).to_float() / (2.0 * variance), _log(level)
        is_low = wanted < guess - slack
        is_clear = is_low | (wanted > guess + slack)
        return c.choose(is_clear, lambda: is_low, lambda: ~(wanted > by_stirling()))

    def by_stirling() -> Value:
        at_mode, rest, at_y, others = (
            x.to_float() for x in (mode + 1, n + 1 - mode, y + 1, n - y + 1)
        )
        total = (
            (mode.to_float() + 0.5) * _log(at_mode / at_y)
            + ((n - mode).to_float() + 0.5) * _log(rest / others)
            + (y - mode).to_float() * _log(others * p / (at_y * q))
        )
        for x in (at_mode, rest, at_y, others):
            square = x * x
            series = 462.0 - (132.0 - (99.0 - 140.0 / square) / square) / square
            total += (13680.0 - series / square) / x / 166320.0
        return total

    return c.choose((gap > 20) & (k < variance / 2.0 - 1.0), by_bounds, by_terms)


_SAMPLES: dict[str, Callable[..., Value]] = {
    "standard_cauchy": lambda f: _normal(f) / _normal(f),
    "standard_gamma": _gamma,
    "standard_t": _student,
    "gamma": lambda f, shape, scale: scale * _gamma(f, shape),
    "chisquare": _chisquare,
    "beta": _beta,
    "f": lambda f, a, b: _chisquare(f, a) * b / (_chisquare(f, b) * a),
    "lognormal": lambda f, mean, sigma: _exp(mean + sigma * _normal(f)),
    "pareto": lambda f, a: _exp(_exponential(f.g) / a) - 1.0,
    "weibull": _weibull,
    "power": lambda f, a: _pow(1.0 - _exp(-_exponential(f.g)), 1.0 / a),
    "rayleigh": lambda f, mode: mode * _sqrt(-2.0 * _log1p(-f.g.real())),
    "wald": _wald,
    "geometric": _geometric,
    "binomial": _binomial,
    "negative_binomial": _negative_binomial,
}
WRITERS: dict[str, Writer] = {
    "legacy_standard_normal": _normals,
    "legacy_standard_exponential": each(lambda f: _exponential(f.g), in_line=True),
    **{f"legacy_{name}": each(sample) for name, sample in _SAMPLES.items()},
}
