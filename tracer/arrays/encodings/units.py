"""Counts of one unit of time as counts of another, rounded down as NumPy does."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from tracer.ir.expansions.terms import Term, where
from tracer.ir.expr import INDEX, DType, Expr, const
from tracer.traces.refusals import Unsupported, Why

NAT = -(2**63)
_DAY = Fraction(86400)
_SECONDS = {
    **{"W": 7 * _DAY, "D": _DAY, "h": Fraction(3600), "m": Fraction(60)},
    **{
        name: Fraction(1, 1000**k)
        for k, name in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
    },
}
_MONTHS = {"Y": Fraction(12), "M": Fraction(1)}

# The calendar repeats in eras of 400 years. Counted from 1 March, a leap day ends its year.
_ERA_DAYS, _DAYS_TO_1970, _MONTHS_TO_1970 = 146097, 719468, 1970 * 12 - 2


def rescaled(ticks: Expr, source: DType, goal: DType) -> Expr:
    (old, old_count), (new, new_count) = np.datetime_data(source), np.datetime_data(goal)
    if (old, old_count) == (new, new_count) or "generic" in (old, new):
        return ticks
    count = Term(ticks)
    (size, wanted) = (_SECONDS.get(u) or _MONTHS[u] for u in (old, new))
    size, wanted = size * old_count, wanted * new_count
    if (old in _MONTHS) == (new in _MONTHS):
        result = _scaled(count, size / wanted)
    elif source.kind == "m":
        raise Unsupported(f"a cast from {source} to {goal}", Why.DTYPE)
    elif old in _MONTHS:
        result = _scaled(_first_day(_scaled(count, size)), _DAY / wanted)
    else:
        result = _scaled(_month_of(_scaled(count, size / _DAY)), 1 / wanted)
    return where(count == NAT, Term(const(NAT, INDEX)), result).expr


def _scaled(count: Term, factor: Fraction) -> Term:
    if max(factor.numerator, factor.denominator) >= 2**56:
        raise Unsupported("units of time that are too far apart", Why.DTYPE)
    product = count if factor.numerator == 1 else count * factor.numerator
    return product if factor.denominator == 1 else product // factor.denominator


def _days_before(year: Term) -> Term:
    return year * 365 + year // 4 - year // 100 + year // 400


def _first_day(months: Term) -> Term:
    since = months + _MONTHS_TO_1970
    year = since // 12
    return _days_before(year) + ((since - year * 12) * 153 + 2) // 5 - _DAYS_TO_1970


def _month_of(days: Term) -> Term:
    since = days + _DAYS_TO_1970
    era = since // _ERA_DAYS
    day = since - era * _ERA_DAYS
    year = (day - day // 1460 + day // 36524 - day // (_ERA_DAYS - 1)) // 365
    month = ((day - _days_before(year)) * 5 + 2) // 153
    return (era * 400 + year) * 12 + month - _MONTHS_TO_1970
