"""A string that nothing uses raises as Python's does, and one of constants stays fresh."""

import numpy as np
import pytest

from accel import kernel


def outcome(function, value):
    log = np.zeros(2)
    try:
        function(log, np.array([value]))
    except Exception as error:
        return type(error), log.tolist()
    return None, log.tolist()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (lambda x: f"{x[0]:d}", [1.5, 1]),
        (lambda x: f"{x:.2f}", [1.5]),
        (lambda x: "%d" % x[0], [1.5, np.nan, np.inf]),  # noqa: UP031
        (lambda x: "%s %s" % (x[0],), [1]),  # noqa: F507, UP031
        (lambda x: f"{1.5:.{x[0]}f}", [2, -1]),
        (lambda x: "{a}".format(b=x[0]), [1]),  # noqa: F522, F524
        (lambda x: f"{(1 if x[0] else 1.5):d}", [1, 0]),
        (lambda x: ",".join([f"{x[0]}", x[0]]), [1]),
    ],
)
def test_a_bad_format_raises_between_the_same_writes(text, values):
    def function(log, x):
        log[0] = 1
        text(x)
        log[1] = 1

    fast = kernel(function)
    for value in values:
        assert outcome(fast, value) == outcome(function, value)


def test_good_formats_compile():
    def report(x):
        return f"{x} {x.sum():.2f} {len(x):{len(x)}d}" + " %d" % x[0]  # noqa: UP031

    assert kernel(report, strict=True)(np.ones(3)) == report(np.ones(3))


def test_a_string_of_constants_follows_the_print_options():
    fast = kernel(lambda: repr(np.float32(2)), strict=True)
    assert fast() == "np.float32(2.0)"
    with np.printoptions(legacy="1.25"):
        assert fast() == "2.0"
