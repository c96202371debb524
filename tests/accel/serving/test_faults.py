"""Huge arrays, unusual ways of loading code, the stated limits, and hostile names."""

import importlib.util
import linecache
import pickle
import sys
import traceback
import warnings

import numpy as np
import pytest

import accel
from accel import kernel
from accel.serving.dispatch import MAX_VARIANTS
from tests.support.oracle import assert_same
from tracer.python.state.walker import MAX_DEPTH, MAX_STATIC_TURNS, MAX_STEPS, MAX_UNROLL

X = np.linspace(1, 2, 37)


@pytest.fixture
def load(tmp_path):
    """Imports source from a file, which is the module's `__file__`."""

    def load(source):
        path = tmp_path / f"module{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text("import numpy as np\n" + source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    return load


def agrees(function, *args, **options):
    fast = kernel(function, **options)
    for _ in range(2):
        assert_same(function(*args), fast(*args))
    return fast


def test_positions_past_32_bits():
    def f(table, rows, picks):
        flat = table.reshape(-1)
        flat[picks] += 1
        total = 0
        for row in rows:
            table[row, -2] = 5
            total += int(table[row, -1])
        return flat[picks], flat[:: 2**31], table[:, -3:] * 2, table.T[-1], total, table.size

    rows, picks = np.array([0, 4], np.int32), np.array([2**31, 2**32, -1])
    tables = [np.zeros((5, 2**30), np.uint8) for _ in range(2)]  # untouched pages take no memory
    want, got = f(tables[0], rows, picks), kernel(f, strict=True)(tables[1], rows, picks)
    assert_same(want, got)


def test_counts_past_32_bits():
    def f(x):
        return x.sum(), np.count_nonzero(x), x.size

    x = np.broadcast_to(np.ones(2**16, np.uint8), (2**16 + 1, 2**16))
    assert kernel(f, strict=True)(x) == (2**32 + 2**16,) * 3


@pytest.mark.parametrize("edit", ["x * 3", "x * 2.0", "y * 2", "x * ("])
def test_a_file_edited_after_import_changes_nothing(load, edit):
    template = "def f(x, y):\n    for _ in range(9):\n        x = {}\n    return x\n"
    module = load(template.format("x * 2"))
    with open(module.__file__, "w") as file:
        file.write("import numpy as np\n" + template.format(edit))
    linecache.clearcache()
    agrees(module.f, np.arange(5), np.ones(5, int))


def test_without_source_pure_code_compiles_and_effects_happen_once():
    scope = {"np": np, "log": []}
    exec("def f(x): return np.exp(-x) + 1\ndef g(x): log.append(1); return x * 2", scope)
    agrees(scope["f"], X, strict=True)
    assert agrees(scope["g"], X, strict=True).cache_info().fallbacks == 0
    assert len(scope["log"]) == 4


def test_asserts_that_pytest_has_rewritten():
    def f(x):
        x += 1
        assert x.min() > 0, "too small"
        return x * 2

    fast = kernel(f, strict=True)
    assert_same((X + 1) * 2, fast(X.copy()))
    with pytest.raises(AssertionError, match="too small"):
        fast(negative := -2 * X)
    assert_same(1 - 2 * X, negative)


LOOP = "def f(x):\n    for i in range(len(x)):\n        x[i] = i * {}\n    return x.sum()\n"


def test_ipython_cells(run_script, tmp_path):
    cells = [f"@kernel(strict=True)\n{LOOP.format(k)}print(f(np.ones(9)))" for k in (1, 2)]
    cells.append("%%capture\n" + cells[0].replace("print(f(np.ones(9)))", "total = f(np.ones(5))"))
    source = f"""
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance(user_ns=dict(np=np, kernel=kernel))
    for cell in {[*cells, "print(total)"]!r}:
        shell.run_cell(cell, store_history=True).raise_error()
    """
    assert run_script(source, IPYTHONDIR=str(tmp_path)) == ["36.0", "72.0", "10.0"]


def test_cloudpickle_carries_kernels_out_of_a_notebook(run_script, tmp_path):
    path = tmp_path / "kernels.pickle"
    cells = [
        "def helper(i):\n    return i * 2 if i else 0",
        f"UNRELATED = 1\n@kernel(strict=True)\n{LOOP.format('helper(i)')}"
        "g = kernel(lambda x: f(x) if x[0] else 0.0, strict=True)",
    ]
    source = f"""
    import cloudpickle, pathlib
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance(user_ns=dict(np=np, kernel=kernel))
    for cell in {cells!r}:
        shell.run_cell(cell, store_history=True).raise_error()
    pathlib.Path({str(path)!r}).write_bytes(cloudpickle.dumps(shell.user_ns["g"]))
    """
    run_script(source, IPYTHONDIR=str(tmp_path))
    assert pickle.loads(path.read_bytes())(np.ones(9)) == 408
    assert b"UNRELATED" not in path.read_bytes()


def test_under_coverage(run_script):
    source = f"""import coverage
from tests.support.breaks import untraced_sort
measuring = coverage.Coverage(data_file=None, include=[__file__], branch=True)
measuring.start()
{LOOP.format(2)}
def g(x):
    return untraced_sort(x * 2 + 1)[::-1] * x + 1
print(kernel(f, strict=True)(np.ones(9)), kernel(g)(np.arange(3.0))[1], sys.gettrace() is not None)
measuring.stop()
"""
    assert run_script(source, COVERAGE_CORE="ctrace") == ["72.0", "4.0", "True"]


def test_an_error_after_a_write_names_its_line_and_index():
    def f(x, positions):
        x += 1
        return x[positions]

    fast = kernel(f, strict=True)
    for _ in range(2):
        with pytest.raises(IndexError, match=r"index -40 is out of bounds .* size 37") as caught:
            fast(X.copy(), np.array([3, -40, 50]))
        assert traceback.extract_tb(caught.tb)[-1].line == "return x[positions]"


FEW_STEPS = MAX_STEPS // 20  # the real limit takes seconds to reach
LIMITS = {
    MAX_UNROLL: f"def f(x):\n    for k in {(1, 2.0) * MAX_UNROLL}: x = x + k\n    return x",
    MAX_DEPTH: "".join(f"def f{k}(x): return f{k + 1}(x + 1)\n" for k in range(MAX_DEPTH + 1))
    + f"f, f{MAX_DEPTH + 1} = f0, abs",
    FEW_STEPS: "def f(x):\n    for a in (1,) * 50:\n        for b in (1,) * 50:\n"
    "            x = x + a * b\n    return x",
}


@pytest.mark.parametrize("limit", LIMITS)
def test_past_a_limit_numpy_runs_with_one_warning(load, limit, any_effort, monkeypatch):
    if limit == FEW_STEPS:
        monkeypatch.setattr("tracer.python.state.walker.MAX_STEPS", limit)
    function = load(LIMITS[limit]).f
    with pytest.warns(accel.FallbackWarning, match=f"limit: .*{limit:,}") as caught:
        assert agrees(function, X).cache_info().fallbacks == 2
    assert len(caught) == 1
    with pytest.raises(accel.FallbackError, match="limit: "):
        kernel(function, strict=True)(X)


@pytest.mark.filterwarnings("error")
def test_a_loop_too_long_to_unroll_stays_in_python(load):
    template = "def f(x):\n    for k in range({}):\n        x = x + len(f'{{k}}')\n    return x"
    agrees(load(template.format(MAX_STATIC_TURNS)).f, X, strict=True)
    assert agrees(load(template.format(MAX_STATIC_TURNS + 1)).f, X).cache_info().fallbacks == 2


def test_past_the_recompile_limit_numpy_runs_with_one_warning():
    fast = kernel(lambda x, word: x + len(word) * 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for k in range(MAX_VARIANTS + 5):
            assert_same(X, fast(X, str(k)))
    assert [f"{MAX_VARIANTS} times" in str(w.message) for w in caught] == [True]


def test_compiling_takes_work_in_proportion_to_the_operations(load):
    def python_calls(lines):
        body = "".join(f"    x = x * {k}.5 / (y + {k})\n" for k in range(lines))
        fast = kernel(load(f"def f(x, y):\n{body}    return x").f, strict=True, cache=False)
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            fast(X, X)
        finally:
            sys.setprofile(None)
        return len(events)

    python_calls(2)  # imports
    assert python_calls(300) < 13 * python_calls(30)


def test_names_and_strings_stay_out_of_generated_source(load):
    text = 'zzq"\n}; ret void\n%\\00'
    module = load(
        f"def zzqé(zzqa, zzqb):\n"
        f"    zzqc = zzqa * zzqb[{text!r}]\n"
        f"    for zzqd in range(len(zzqa)):\n"
        f"        zzqa[zzqd] += zzqc[zzqd - 1]\n"
        f"        assert zzqa[zzqd] > 0, {text!r}\n"
        f"    return zzqc, {text!r}\n"
    )
    function = module.zzqé
    function.__name__ = function.__qualname__ = text
    fast, table = kernel(function, strict=True), {text: X}
    assert_same(function(X.copy(), table), fast(X.copy(), table))
    report = fast.explain(X.copy(), table)
    for language in ("llvm", "asm", "cuda"):
        title, code = report.code(language).split("\n", 1)
        assert "ret void" in title
        assert "zzq" not in code
    assert "ret void" not in report.code("c")
