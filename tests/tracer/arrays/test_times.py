"""datetime64 and timedelta64: NumPy's units, rounding and NaT."""

import numpy as np
import pytest

from accel import kernel
from tests.fuzz.case import load
from tests.support.oracle import assert_same
from tests.support.walking import Walked
from tracer.traces.refusals import Unsupported

T = np.array(
    ["2024-02-29T23:59:58", "1969-12-31T23:59:59", "NaT", "1900-03-01", "2000-12-31T12"], "M8[s]"
)
D = np.array([90_500, -1, 0, "NaT", -61_001], "m8[ms]")
K = np.array([3, -7, 2, 1, 40])

EXPRESSIONS = """
    t + d, d + t, t - d, t - t[::-1], d - d[0], t + 1, t - k, d + k, -d, abs(d), t[0] - t[1]
    t < t[0], t != t, t == t, d >= d[2], d > 0, np.isnat(t), np.isfinite(d), t[2] != t[2]
    d * k, k * d, d * 1.5, 0.5 * d[0], d * np.nan, d / k, d // k, d / 2.5, d / d[0], d % d[4]
    d[:3] // np.timedelta64(1, "s"), d / np.timedelta64(1, "m"), d[4] // 2, d[3] / d[0]
    np.maximum(t, t[4]), np.minimum(d, d[2]), np.fmax(d, d[1]), np.clip(t, t[1], t[4])
    [t.astype(f"M8[{unit}]") for unit in ("Y", "M", "W", "D", "15m", "ms", "3M")]
    t.astype("M8[M]").astype("M8[h]"), t.astype("M8[Y]") - t, t.astype("M8[M]") + 13
    d.astype("m8[s]"), d.astype(float), t.astype(int), k.astype("m8[D]")
    t.view("i8"), k.view("M8[D]")
    t.min(), t.max(), t[:2].max(), np.ptp(t[:2]), t.argmax(), t.argmin(), d.sum()
    d[:3].mean(), d.mean(), np.append(t, t[0])
    np.cumsum(d), np.diff(t), np.searchsorted(t[[3, 1, 0, 2]], t), d[:3].sum(), np.roll(t, 1)
    np.where(k > 1, t, t[0].astype("M8[D]")), np.concatenate([t, t + d]), t[k > 1]
    t.reshape(5, 1).T
    np.datetime64("2020-01"), np.datetime64(int(k[0]), "D") + np.timedelta64(k[1], "h")
    np.datetime64(t[0], "D")
    np.full(2, np.datetime64("NaT"), "M8[s]"), np.zeros(2, "m8[s]"), np.zeros_like(t)
    np.array([t[0], t[1] + d[0]])
    np.arange(t[0], t[0] + 5), np.arange(t[1], t[1] + d[0], np.timedelta64(1, "m"))
    np.full_like(d, d[0])
    t.shape, t.dtype, len(t), bool(d[2]), min(t[0], t[1]), sum(d[:3])
    isinstance(t[0], np.datetime64), f"{t[0]}"
"""


@pytest.mark.parametrize("text", [line.strip() for line in EXPRESSIONS.strip().splitlines()])
def test_agrees_with_numpy(text):
    function = load(f"def f(t, d, k):\n    return {text}\n")["f"]
    assert_same(function(T, D, K), (walked := Walked(function))(T, D, K))
    assert not walked.reruns


def test_the_calendar():
    def there_and_back(days):
        months = days.astype("M8[M]")
        return months, months.astype("M8[D]"), days.astype("M8[Y]")

    days = np.arange(-900_000, 200_000, 7).astype("M8[D]")
    assert_same(there_and_back(days), Walked(there_and_back)(days))


def sessions(t, gap):
    start, longest, starts = t[0], np.timedelta64(0, "s"), np.empty_like(t)
    for i, now in enumerate(t):
        if now - t[i - 1] > gap:
            start = now
        starts[i] = start
        longest = max(longest, now - start)
    t += gap
    t[0] = "2001-01-01"
    return starts, longest, t


def test_compiled_for_each_unit():
    compiled = kernel(sessions, strict=True)
    for unit in ("s", "ms", "s"):
        ours = np.cumsum(np.arange(40) % 7 * 1500).astype(f"M8[{unit}]")
        theirs, gap = ours.copy(), np.timedelta64(6, "s")
        got = compiled(ours, gap)
        assert_same((*sessions(theirs, gap), theirs), (*got, ours))
        assert got[-1] is ours


@pytest.mark.parametrize(
    "text", ["np.datetime64('now')", "t[0].item()", "k[d[2]]", "np.exp(d)", "t + t", "k * t"]
)
def test_the_rest_is_left_to_numpy(text):
    with pytest.raises(Unsupported):
        Walked(load(f"def f(t, d, k):\n    return {text}\n")["f"])(T, D, K)


def test_a_list_of_durations_that_grows():
    def gaps(t):
        return [t[i + 1] - t[i] for i in range(len(t) - 1)]

    assert_same(gaps(T), kernel(gaps)(T))
