"""OrderedDict, dates as keys and items, and long tuples from outside."""

from collections import OrderedDict

import numpy as np

from tests.support.walking import agrees

PAGES = np.random.default_rng(0).integers(0, 9, 60)
DAYS = np.datetime64("2024-02-27") + PAGES[:20]


def least_recently_used(pages, cache):
    cache, dropped = OrderedDict() if cache is None else cache, []
    for page in pages:
        if page in cache:
            cache.move_to_end(page)
            cache[page] += 1
        else:
            cache[page] = 1
        if len(cache) > 4:
            dropped.append(cache.popitem(last=page == 3))
    return cache, list(cache), dropped


def test_an_ordered_dict():
    given = OrderedDict.fromkeys(PAGES[:3], 5)
    given.move_to_end(PAGES[0])
    agrees(least_recently_used, (PAGES, None), (PAGES, given), (PAGES[:0], given))


def by_day(days, totals):
    firsts = []
    for k, day in enumerate(days):
        if day not in totals:
            firsts.append((day, k))
        totals[day] = totals.get(day, 0) + k
    return sorted(totals), firsts


def test_dates():
    agrees(by_day, (DAYS, {}), (DAYS, dict.fromkeys(DAYS[:3], 1)))
    missing = np.array(["NaT", "NaT"], "M8[D]")
    walked = agrees(lambda days: len({day: 1 for day in days}), (DAYS,), (missing,), may_rerun=True)
    assert walked.reruns == 1


def test_the_length_of_a_long_tuple_is_a_parameter():
    def horner(terms, x):
        total = terms[len(terms) // 2]
        for term in terms:
            total = total * x + term
        return total

    calls = [(tuple(np.linspace(0, 1, n).tolist()), 0.5) for n in (40, 41, 300)]
    assert len(agrees(horner, *calls).traces) == 1
