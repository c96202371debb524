"""The common distributions and statistics, on which SciPy spends tens of microseconds a call."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special, stats

from tracer.python.equivalents import only_if
from tracer.python.scipy_equivalents import StandIn, reals, stand_in

_ROOT_OF_TAU = math.sqrt(2 * math.pi)
_LOG_ROOT_OF_TAU = float(np.log(_ROOT_OF_TAU))


class _Standard:
    """A distribution before it is shifted and scaled. Its shapes must be positive."""

    shapes: tuple[str, ...] = ()
    low, high = -math.inf, math.inf

    def __getattr__(self, name: str) -> Any:
        only_if(False)


class _Normal(_Standard):
    def pdf(self, x: Any) -> Any:
        return np.exp(-(x**2) / 2.0) / _ROOT_OF_TAU

    def logpdf(self, x: Any) -> Any:
        return -(x**2) / 2.0 - _LOG_ROOT_OF_TAU

    def cdf(self, x: Any) -> Any:
        return special.ndtr(x)

    def sf(self, x: Any) -> Any:
        return special.ndtr(-x)

    def ppf(self, q: Any) -> Any:
        return special.ndtri(q)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.standard_normal(size)


class _Exponential(_Standard):
    low = 0.0

    def pdf(self, x: Any) -> Any:
        return np.exp(-x)

    def logpdf(self, x: Any) -> Any:
        return -x

    def cdf(self, x: Any) -> Any:
        return -special.expm1(-x)

    sf = pdf

    def ppf(self, q: Any) -> Any:
        return -special.log1p(-q)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.standard_exponential(size)


class _Uniform(_Standard):
    low, high = 0.0, 1.0

    def pdf(self, x: Any) -> Any:
        return np.ones_like(x)

    def logpdf(self, x: Any) -> Any:
        return np.zeros_like(x)

    def cdf(self, x: Any) -> Any:
        return x

    def sf(self, x: Any) -> Any:
        return 1.0 - x

    ppf = cdf

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.uniform(0.0, 1.0, size)


class _Gamma(_Standard):
    shapes, low = ("a",), 0.0

    def pdf(self, x: Any, a: Any) -> Any:
        return np.exp(self.logpdf(x, a))

    def logpdf(self, x: Any, a: Any) -> Any:
        return special.xlogy(a - 1.0, x) - x - special.gammaln(a)

    def cdf(self, x: Any, a: Any) -> Any:
        return special.gammainc(a, x)

    def sf(self, x: Any, a: Any) -> Any:
        return special.gammaincc(a, x)

    def ppf(self, q: Any, a: Any) -> Any:
        return special.gammaincinv(a, q)


class _ChiSquared(_Standard):
    shapes, low = ("df",), 0.0

    def cdf(self, x: Any, df: Any) -> Any:
        return special.chdtr(df, x)

    def sf(self, x: Any, df: Any) -> Any:
        return special.chdtrc(df, x)

    def ppf(self, q: Any, df: Any) -> Any:
        return 2 * special.gammaincinv(df / 2, q)


class _Student(_Standard):
    shapes = ("df",)

    def cdf(self, x: Any, df: Any) -> Any:
        return special.stdtr(df, x)

    def sf(self, x: Any, df: Any) -> Any:
        return special.stdtr(df, -x)

    def ppf(self, q: Any, df: Any) -> Any:
        return special.stdtrit(df, q)


class _Beta(_Standard):
    shapes, low, high = ("a", "b"), 0.0, 1.0

    def logpdf(self, x: Any, a: Any, b: Any) -> Any:
        return special.xlog1py(b - 1.0, -x) + special.xlogy(a - 1.0, x) - special.betaln(a, b)

    def cdf(self, x: Any, a: Any, b: Any) -> Any:
        return special.betainc(a, b, x)


_STANDARDS = {
    type(stats.norm): _Normal,
    type(stats.expon): _Exponential,
    type(stats.uniform): _Uniform,
    type(stats.gamma): _Gamma,
    type(stats.chi2): _ChiSquared,
    type(stats.t): _Student,
    type(stats.beta): _Beta,
}


def _bound(dist: Any, args: Any, named: Any) -> Any:
    """The standard form, its shapes, the location and the scale."""
    only_if(type(dist) in _STANDARDS)
    standard = stand_in(_STANDARDS[type(dist)])
    names = (*standard.shapes, "loc", "scale")
    only_if(len(args) <= len(names) and all(name in names[len(args) :] for name in named))
    given = {"loc": 0.0, "scale": 1.0, **dict(zip(names, args, strict=False)), **named}
    only_if(len(given) == len(names))
    *shapes, loc, scale = [reals(given[name]) for name in names]
    for positive in (*shapes, scale):
        only_if(((positive > 0) & (positive < np.inf)).all())
    return standard, shapes, loc, scale


def _result(array: Any) -> Any:
    return np.ascontiguousarray(array) if array.ndim else array[()]


def _density(name: str, dist: Any, x: Any, args: Any, named: Any) -> Any:
    standard, shapes, loc, scale = _bound(dist, args, named)
    z = (reals(x) - loc) / scale
    is_outside = (z < standard.low) | (z > standard.high)
    inside = getattr(standard, name)(np.where(is_outside, 0.5, z), *shapes)
    inside = np.where(z == z, inside / scale if name == "pdf" else inside - np.log(scale), np.nan)
    return _result(np.where(is_outside, 0.0 if name == "pdf" else -np.inf, inside))


def _tail(name: str, dist: Any, x: Any, args: Any, named: Any) -> Any:
    standard, shapes, loc, scale = _bound(dist, args, named)
    z = (reals(x) - loc) / scale
    is_below, is_above = z <= standard.low, z >= standard.high
    inside = getattr(standard, name)(np.where(is_below | is_above, 0.5, z), *shapes)
    below = float(name == "sf")
    return _result(np.where(is_below, below, np.where(is_above, 1.0 - below, inside)))


def pdf(self: Any, x: Any, /, *args: Any, **named: Any) -> Any:
    return _density("pdf", self, x, args, named)


def logpdf(self: Any, x: Any, /, *args: Any, **named: Any) -> Any:
    return _density("logpdf", self, x, args, named)


def cdf(self: Any, x: Any, /, *args: Any, **named: Any) -> Any:
    return _tail("cdf", self, x, args, named)


def sf(self: Any, x: Any, /, *args: Any, **named: Any) -> Any:
    return _tail("sf", self, x, args, named)


def ppf(self: Any, q: Any, /, *args: Any, **named: Any) -> Any:
    standard, shapes, loc, scale = _bound(self, args, named)
    only_if((((q := reals(q)) > 0) & (q < 1)).all())
    return _result(np.asarray(standard.ppf(q, *shapes) * scale + loc))


def rvs(self: Any, /, *args: Any, size: Any = None, random_state: Any = None, **named: Any) -> Any:
    standard, _, loc, scale = _bound(self, args, named)
    rng = self._random_state if random_state is None else random_state
    only_if(isinstance(rng, np.random.Generator | np.random.RandomState))
    only_if(loc.ndim == scale.ndim == 0 and size != ())
    return standard.draw(rng, size) * scale[()] + loc[()]


class _Frozen(StandIn):
    def _call(self, function: Any, x: Any) -> Any:
        return function(self._dist, x, *self._args, **self._named)

    def pdf(self, x: Any) -> Any:
        return self._call(pdf, x)

    def logpdf(self, x: Any) -> Any:
        return self._call(logpdf, x)

    def cdf(self, x: Any) -> Any:
        return self._call(cdf, x)

    def sf(self, x: Any) -> Any:
        return self._call(sf, x)

    def ppf(self, q: Any) -> Any:
        return self._call(ppf, q)


def _freeze(self: Any, /, *args: Any, **named: Any) -> Any:
    _bound(self, args, named)
    return stand_in(_Frozen, _dist=self, _args=args, _named=named)


def _of_frozen(function: Any) -> Any:
    return lambda self, x: function(self.dist, x, *self.args, **self.kwds)


def poisson_logpmf(self: Any, k: Any, mu: Any) -> Any:
    only_if(type(self) is type(stats.poisson))
    k, mu = reals(k), reals(mu)
    only_if(((k >= 0) & (k < np.inf) & (np.floor(k) == k) & (mu >= 0)).all())
    return _result(np.asarray(special.xlogy(k, mu) - special.gammaln(k + 1) - mu))


def poisson_pmf(self: Any, k: Any, mu: Any) -> Any:
    return np.exp(poisson_logpmf(self, k, mu))


def normal_logpdf(
    self: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
) -> Any:
    x, cov = reals(x), reals(cov)
    only_if(cov.ndim == 2 and 1 < len(cov) == cov.shape[1] and 0 < x.ndim <= 2)
    centre = np.zeros(len(cov)) if mean is None else reals(mean)
    only_if(centre.shape == (len(cov),) and x.shape[-1] == len(cov) and (x.ndim == 1 or len(x) > 1))
    only_if(np.isfinite(cov).all())
    spectrum, axes = np.linalg.eigh(cov)
    only_if(spectrum[0] > 1e-9 * spectrum[-1])  # SciPy takes much less for zero
    whitened = (x - centre) @ (axes * np.sqrt(1 / spectrum))
    constant = len(cov) * 2 * _LOG_ROOT_OF_TAU + np.log(spectrum).sum()
    return -0.5 * (constant + (whitened * whitened).sum(-1))


def normal_pdf(
    self: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
) -> Any:
    return np.exp(normal_logpdf(self, x, mean, cov))


class _Result(StandIn):
    """A tuple with names."""

    def __iter__(self) -> Any:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]


def _centred(sample: Any, axis: Any) -> Any:
    """SciPy warns of one that is nearly constant, and has rules of its own for NaN."""
    only_if(sample.ndim > 0 and sample.size > 0)
    only_if(np.isfinite(sample).all())
    mean = sample.mean(axis, keepdims=True)
    deviations = sample - mean
    only_if((np.abs(deviations).max(axis, keepdims=True) > 1e-10 * np.abs(mean)).all())
    return deviations


def linregress(x: Any, y: Any) -> Any:
    x, y = reals(x), reals(y)
    only_if(x.ndim == y.ndim == 1 and len(x) == len(y) > 2)
    dx, dy, freedom = _centred(x, None), _centred(y, None), len(x) - 2
    xx, xy, yy = (dx * dx).mean(), (dx * dy).mean(), (dy * dy).mean()
    r, slope = xy / np.sqrt(xx * yy), xy / xx
    only_if(abs(r) < 1 - 1e-9)  # rounding would decide the rest
    p = 2 * special.stdtr(freedom, -abs(r) * np.sqrt(freedom / ((1.0 - r) * (1.0 + r))))
    error, intercept = np.sqrt((1 - r**2) * yy / xx / freedom), y.mean() - slope * x.mean()
    items = {"slope": slope, "intercept": intercept, "rvalue": r, "pvalue": p, "stderr": error}
    more = {"intercept_stderr": error * np.sqrt(xx + x.mean() ** 2)}
    return stand_in(_Result, _items=tuple(items.values()), **items, **more)


def pearsonr(x: Any, y: Any) -> Any:
    line = linregress(x, y)
    r, p = line.rvalue, line.pvalue
    return stand_in(_Result, _items=(r, p), statistic=r, correlation=r, pvalue=p)


def skew(a: Any, axis: Any = 0) -> Any:
    squares = (deviations := _centred(reals(a), axis)) ** 2
    return (squares * deviations).mean(axis) / squares.mean(axis) ** 1.5


def kurtosis(a: Any, axis: Any = 0, fisher: bool = True) -> Any:
    squares = _centred(reals(a), axis) ** 2
    return (squares**2).mean(axis) / squares.mean(axis) ** 2 - 3 * bool(fisher)


def zscore(a: Any, axis: Any = 0, ddof: int = 0) -> Any:
    return _centred(a := reals(a), axis) / a.std(axis, ddof=ddof, keepdims=True)


_METHODS = (pdf, logpdf, cdf, sf, ppf)
_CONTINUOUS, _FROZEN = stats.rv_continuous, type(stats.norm())
EQUIVALENTS = {
    **{getattr(_CONTINUOUS, f.__name__): f for f in (*_METHODS, rvs)},
    **{getattr(_FROZEN, f.__name__): _of_frozen(f) for f in _METHODS},
    _CONTINUOUS.__call__: _freeze,
    stats.rv_discrete.logpmf: poisson_logpmf,
    stats.rv_discrete.pmf: poisson_pmf,
    type(stats.multivariate_normal).logpdf: normal_logpdf,
    type(stats.multivariate_normal).pdf: normal_pdf,
    **{getattr(stats, f.__name__): f for f in (linregress, pearsonr, skew, kurtosis, zscore)},
}
