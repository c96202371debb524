import functools
import importlib.util
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from accel import CacheInfo, kernel, local, spatial
from bench.suite import WORKLOADS
from tests.support.breaks import untraced_sort

x = np.linspace(0, 1, 60_000).reshape(600, 100)


def normalise(a, gain, axis=1):
    a *= gain
    return a / a.sum(axis=axis, keepdims=True)


def spectrum(a):
    centred = np.sqrt(a * a + 1) - a.mean()
    print("transforming")
    return np.abs(untraced_sort(centred)) * 2 + 1


def scale_to_peak(a, b):
    gap = a - b
    energy = np.exp(gap * gap)
    peak = energy.max()
    scaled = energy / peak
    return scaled + 1


def relax(u, steps):
    for _ in range(steps):
        u[1:] = 0.5 * (u[1:] + u[:0:-1])


def row_loops(a, out):
    for i in range(len(a)):
        out[i] = a[i] * 2
    for i in range(1, len(a)):
        out[i] = out[i - 1] * 0.5 + a[i]


def line(function, offset):
    return function.__code__.co_firstlineno + offset


def section(report, title):
    """Its lines, without the title."""
    (found,) = (part for part in report.full().split("\n\n") if part.startswith(title))
    return [" ".join(text.split()) for text in found.splitlines()[1:]]


def margins(report):
    """The marks of each listed line of source."""
    rows = (re.match(r"(\D+) (\d+) ", text) for text in section(report, "Source"))
    return {int(row[2]): row[1].split() for row in rows if row}


def load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_each_line_is_marked_with_the_group_that_it_was_fused_into():
    report, at = kernel(scale_to_peak).explain(x, x + 1), functools.partial(line, scale_to_peak)
    assert report.reason is None
    assert margins(report) == {at(1): ["A"], at(2): ["A"], at(3): ["A"], at(4): ["B"], at(5): ["B"]}
    heads = [text for text in section(report, "Groups") if re.match("[A-Z] ", text)]
    assert heads[0].startswith(f"A lines {at(1)}-{at(3)}: 1 loop nest -> energy")
    assert heads[1:] == [f"B lines {at(4)}-{at(5)}: 1 loop nest -> result"]
    assert {"inlined: gap", "inlined: scaled"} < set(section(report, "Groups"))
    (refusal,) = section(report, "Not fused")
    assert re.match(f"A with B: line {at(3)} needs the finished", refusal)


def test_tiles_and_layouts_come_with_their_rules():
    _, tiles, layout = section(kernel(lambda a: a * 2 + 1).explain(x), "Groups")
    count, size = map(int, re.fullmatch(r"(\d+) tiles, each (\d+) of 60000 \(.+\)", tiles).groups())
    assert count == -(-x.size // size)
    assert re.fullmatch(r"layout .*spatial\(\d+\) \(follows memory order\) for \w+", layout)


def test_the_layout_shows_where_the_lanes_went():
    def lanes(a):
        layout = section(kernel(lambda a: a[1:, 1:] * 2).explain(a), "Groups")[-1]
        return [n != "1" for n in re.search(r"spatial\((\d+), (\d+)\)", layout).groups()]

    assert (lanes(x), lanes(np.asfortranarray(x))) == ([False, True], [True, False])


def test_memory_is_counted_for_the_sizes_of_this_call():
    f = kernel(lambda a, b, c: a * b + c)
    f(*np.ones((3, 10)))
    # Fused: three reads and a write, of 8 MB each. NumPy also writes and reads the product.
    rows = section(f.explain(*np.ones((3, 1_000_000))), "Memory")
    assert rows[1:] == ["accel 1 32 MB 0", "NumPy 2 48 MB 1 (8 MB)"]


def test_a_loop_multiplies_the_passes():
    report = kernel(relax).explain(np.ones(1001), 50)
    assert f"50 times in the loop at line {line(relax, 1)}" in report.full()
    # A sum, a product and a copy in each turn: 2 + 2 + 2 arrays of 8 kB.
    assert section(report, "Memory")[2] == "NumPy 150 2.4 MB 100 (800 kB)"


def test_a_loop_that_may_stop_early_is_not_counted_in_full():
    def halve(a):
        for _ in range(1000):
            a *= 0.5
            if a.max() < 1:
                break

    rows = section(kernel(halve).explain(x), "Memory")
    assert rows[1].startswith("accel 1 ")
    assert rows[3].endswith(f"the data decides how many: line {line(halve, 1)}")


def test_it_says_what_became_of_each_loop():
    groups = section(kernel(row_loops).explain(np.ones(500), np.ones(500)), "Groups")
    assert f"line {line(row_loops, 1)}: the loop's turns are vectorised" in groups
    reason = "the loop is not vectorised: each turn depends on the last through out"
    assert f"line {line(row_loops, 3)}: {reason}" in groups


def test_a_pass_that_takes_several_turns_says_so():
    def swapping(u, v, steps):
        for step in range(steps):
            v[...] = u / 2 + step
            u, v = v, u

    n = 100_000
    groups = section(kernel(swapping).explain(np.empty(n), np.empty(n), 10), "Groups")
    assert sum("several turns in each pass" in row for row in groups) == 1


def test_a_helper_in_another_file_keeps_its_own_lines(tmp_path):
    shapes = load(tmp_path / "shapes.py", "def bump(a):\n    return a * a + 1\n")

    def caller(a):
        return shapes.bump(a) * 2

    report = kernel(caller).explain(x)
    assert f"A line {line(caller, 1)} and line 2 of shapes.py" in section(report, "Groups")[0]
    assert section(report, "Source")[1:] == ["shapes.py:", "A 2 return a * a + 1"]


def test_a_partial_is_explained_in_the_lines_of_its_function():
    report = kernel(functools.partial(scale_to_peak, b=2.0)).explain(x)
    assert set(margins(report)) == {line(scale_to_peak, k) for k in range(1, 6)}


def test_a_function_without_source_still_has_groups():
    report = kernel(eval("lambda a: a * 2 + 1")).explain(x)
    assert "1 loop nest" in str(report)
    assert "<svg" in report._repr_html_()


def test_what_it_is_specialised_on():
    report = kernel(normalise).explain(x, 2.0, axis=0)
    expected = ["a: float64[n, m] in C order, written", "gain: any float", "axis == 0"]
    assert section(report, "Specialised") == expected
    report = kernel(scale_to_peak).explain(np.ones((3, 5000)).T, np.ones(6, "f4")[::2])
    assert section(report, "Specialised") == [
        "a: float64[n, 3] in F order",
        "b: float32[3] strided",
    ]


@pytest.mark.parametrize("name", ["wave_2d", "ocean_step", "glacier_steps"])
def test_long_functions_fit_a_screen(name):
    workload = WORKLOADS[name]
    f = kernel(workload.function)
    if not workload.compiles_whole:
        f(*workload.inputs(0.01))
    report = f.explain(*workload.inputs(0.01))
    lines = str(report).splitlines()
    assert len(lines) <= 40 < len(report.full().splitlines())
    assert max(map(len, lines)) <= 100
    assert ".full()" in lines[-1]


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("ir", "realize"),
        ("loops", "lanes"),
        ("llvm", "fmul"),
        ("asm", "kernel"),
        ("c", "accel_normalise("),
    ],
)
def test_code_in_each_form(form, mark):
    assert mark in kernel(normalise).explain(x, 2.0).code(form)


def test_an_unknown_form_is_an_error():
    with pytest.raises(ValueError, match="'llvm'"):
        kernel(normalise).explain(x, 2.0).code("fortran")


def test_it_runs_nothing_and_changes_nothing(cache_dir, capsys):
    a, f, g = x.copy(), kernel(normalise), kernel(spectrum)
    f.explain(a, 2.0).code("asm")
    g.explain(a)._repr_html_()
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
    assert "earlier calls" not in str(f.explain(np.ones((70, 3)), 5.0))
    assert "a is float32, not float64" in str(f.explain(np.ones((50, 3), "f4"), 2.0))


def test_a_fallback_has_its_reason_its_line_and_a_hint():
    report = kernel(spectrum, strict=True).explain(x)
    assert "print" in report.reason
    assert "raises FallbackError" in str(report)
    cause, hint = section(report, "Reason")
    assert cause == f"line {line(spectrum, 2)}: {report.reason}"
    assert "step % 100" in hint
    assert "Nothing is compiled" in report.code("llvm")


def test_breaks_that_the_syntax_shows_are_listed_before_any_call():
    def chatty(a):
        b = untraced_sort(a)
        print(b[0])

    assert margins(kernel(chatty).explain(x)) == {line(chatty, 1): ["py"], line(chatty, 2): ["py"]}


def test_a_split_function_lists_its_breaks_and_regions():
    f = kernel(spectrum)
    f(x)
    report = f.explain(x)
    marks = margins(report)
    assert "py" not in marks[line(spectrum, 1)]
    assert marks[line(spectrum, 2)] == ["py"]
    assert marks[line(spectrum, 3)][1:] == ["py"]
    assert f"line {line(spectrum, 3)}: untraced_sort cannot be traced" in section(
        report, "Left to Python"
    )
    assert sum("print" in text for text in section(report, "Left to Python")) == 1
    assert "_region_" not in report.full()
    assert "sqrt" in report.code("ir")


def test_a_call_that_would_raise_is_explained_without_raising():
    assert "raises an exception" in str(kernel(normalise).explain(x, np.ones(7)))
    assert "raises an exception" in str(kernel(normalise).explain())


def test_a_method_and_a_subclass_get_advice_of_their_own():
    class Model:
        @kernel
        def step(self, a):
            return a.max() * 2

    assert "pass self as its first argument" in str(Model().step.explain(x))
    assert Model.step.explain(Model(), x).reason is None
    report = Model.step.explain(Model(), np.ma.array(x))
    cause, hint = section(report, "Left to Python")[:2]
    assert cause == "a is a MaskedArray, a subclass of ndarray"
    assert "np.asarray" in hint


def test_pins_show_as_they_were_written():
    pin = {"tile": (8, 64), "layout": local(2, 1) * spatial(1, 4)}
    groups = section(kernel(scale_to_peak, schedule={"result": pin}).explain(x, x + 1), "Groups")
    assert "150 tiles, each 8 x 64 of 600 x 100 (pinned)" in groups
    assert "layout local(2, 1) * spatial(1, 4) (pinned) for result" in groups
    assert sum("pinned" in text for text in groups) == 2


def test_only_the_branch_that_the_call_takes_is_counted():
    def damp(a, rate):
        if rate > 1:
            a /= rate
        a[0] = a[-1]

    f = kernel(damp)
    assert [section(f.explain(x, rate), "Memory")[2].split()[1] for rate in (0.5, 2.0)] == [
        "1",
        "2",
    ]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_html_colours_the_source_by_group_and_draws_the_stages():
    html = kernel(scale_to_peak).explain(x, x + 1)._repr_html_()

    def colour(text):
        return re.search(rf'<div style="background:([^"]+)">(?:(?!<div).)*{text}', html)[1]

    assert colour("gap = a") == colour("peak = energy") != colour("scaled = energy")
    svg = ElementTree.fromstring(re.search("<svg.*</svg>", html)[0])
    labels = [node.text for node in svg.findall("{*}text")]
    assert {"A", "B"} < set(labels)
    assert any(re.fullmatch("a, b → energy.*", label) for label in labels)
    assert len(svg.findall("{*}g")) == 1  # the arrow from A to B


@pytest.mark.parametrize("tail", ["", "    print(b)\n"])
def test_html_escapes_all_that_the_user_wrote(tmp_path, tail):
    markup = "<img src=x>&lt;"
    text = f"def f(p, mode):\n    b = p[{markup!r}] * 2 + len(mode)  # {markup}\n{tail}    return b"
    function = load(tmp_path / "<img>.py", text).f
    function.__qualname__ = markup
    f, args = kernel(function), ({markup: x}, markup)
    f(*args)
    html = f.explain(*args)._repr_html_()
    page = Page(html)
    assert "img" not in page.tags
    assert f"# {markup}" in page.text
    assert f"{markup} is " in page.text
    ElementTree.fromstring(re.search("<svg.*</svg>", html)[0])
