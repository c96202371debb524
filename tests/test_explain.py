import numpy as np
import pytest

from accel import CacheInfo, kernel

x = np.linspace(0, 1, 6000).reshape(60, 100)


def normalise(a, gain, axis=1):
    a *= gain
    return a / a.sum(axis=axis, keepdims=True)


def spectrum(a):
    centred = np.sqrt(a * a + 1) - a.mean()
    print("transforming")
    return np.abs(np.fft.rfft(centred)) * 2 + 1


def test_the_report_shows_the_specialisation_the_ir_and_the_schedule():
    report = kernel(normalise).explain(x, 2.0, axis=0)
    assert report.reason is None
    expected = "a: float64[", "written", "gain: any float", "axis == 0", "update 1", "Schedule"
    assert [text for text in expected if text not in str(report)] == []


@pytest.mark.parametrize(
    ("form", "mark"), [("ir", "realize"), ("loops", "lanes"), ("llvm", "fmul"), ("asm", "kernel")]
)
def test_code_in_each_form(form, mark):
    assert mark in kernel(normalise).explain(x, 2.0).code(form)


def test_an_unknown_form_is_an_error():
    with pytest.raises(ValueError, match="'llvm'"):
        kernel(normalise).explain(x, 2.0).code("fortran")


def test_it_runs_nothing_and_changes_nothing(cache_dir, capsys):
    a, f, g = x.copy(), kernel(normalise), kernel(spectrum)
    f.explain(a, 2.0).code("asm")
    g.explain(a)
    np.testing.assert_array_equal(a, x)
    assert f.cache_info() == g.cache_info() == CacheInfo()
    assert (capsys.readouterr().out, cache_dir.exists()) == ("", False)


def test_it_shows_the_code_that_a_call_would_use():
    f = kernel(normalise)
    f(np.ones((50, 3)), 2.0)
    before = f.explain(np.ones((50, 3)), 2.0).code()
    seen = dict(f.dispatcher.history.seen)
    f.explain(np.ones((50, 2)), 2.0)
    assert (f.dispatcher.history.seen, f.dispatcher.history.varied) == (seen, set())
    f(np.ones((50, 2)), 2.0)
    assert f.explain(np.ones((50, 3)), 2.0).code() == before


def test_a_fallback_has_its_reason_and_its_line():
    report = kernel(spectrum, strict=True).explain(x)
    assert "print" in report.reason
    assert "raises FallbackError" in str(report)
    assert f"line {spectrum.__code__.co_firstlineno + 2}, in spectrum" in str(report)
    assert "Nothing is compiled" in report.code("llvm")


def test_a_split_function_lists_its_breaks_and_regions():
    f = kernel(spectrum)
    f(x)
    report = f.explain(x)
    breaks = str(report).partition("Left to Python")[2].partition("Region")[0]
    assert "print" in breaks
    assert "rfft" in breaks
    assert "sqrt" in report.code("ir")


def test_a_call_that_would_raise_is_explained_without_raising():
    assert "raises an exception" in str(kernel(normalise).explain(x, np.ones(7)))
    assert "raises an exception" in str(kernel(normalise).explain())
