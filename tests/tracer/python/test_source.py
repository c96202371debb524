import ast
import linecache
import runpy

import numpy as np
import pytest

from tests.support.walking import Walked, agrees
from tracer.syntax.trees import register, tree_of
from tracer.traces.refusals import Unsupported

X = np.arange(4.0)


def defined_by(text, filename="<no source>"):
    names = {"np": np, "GAIN": 3.0}
    exec(compile(text, filename, "exec"), names)
    return names["f"]


def test_lambdas_on_one_line_are_told_apart():
    functions = (lambda x: x + 1, lambda x: x + 1.0, lambda x: lambda y: y * x)
    assert [ast.unparse(tree_of(f).body) for f in functions] == [
        "x + 1",
        "x + 1.0",
        "lambda y: y * x",
    ]


def test_rewritten_asserts_and_true_line_numbers():
    def f(x):
        assert x.ndim == 1, "flat"
        return x

    assert "@pytest_ar" in f.__code__.co_names
    assert tree_of(f).body[1].lineno == f.__code__.co_firstlineno + 2


def test_an_edited_file_is_not_believed(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return x + 1\ndef g(x):\n    return x * 2\n")
    names = runpy.run_path(str(path))
    path.write_text("\n\n\ndef f(x):\n    return x + 2\ndef g(x):\n    return x * 2\n")
    assert tree_of(names["f"]) is None
    assert tree_of(names["g"]).lineno == 3


def test_a_notebook_cell(monkeypatch):
    text = "y = 1\ndef f(x):\n    return np.sqrt(\n x\n)\nz = 2\n"
    monkeypatch.setitem(
        linecache.cache, "<cell>", (len(text), None, text.splitlines(True), "<cell>")
    )
    assert tree_of(defined_by(text, "<cell>")).name == "f"


def test_a_registered_tree_is_used():
    text = "def f(x):\n    for i in range(len(x)):\n        x[i] += i"
    f, tree = defined_by(text), ast.parse(text).body[0]
    register(f.__code__, tree)
    assert tree_of(f) is tree
    agrees(f, (X,))


@pytest.mark.parametrize(
    "body",
    [
        "return np.exp(-x) * GAIN + k, x.sum(axis=0)",
        "x[1:] += x[:-1]",
        "n, = x.shape; return x[: n // 2] if k > 1 and n else 2 ** -x",
        "return np.concatenate([x, x / k]), len(x)",
    ],
)
def test_without_source(body):
    f = defined_by(f"def f(x, k=2):\n    {body}")
    assert tree_of(f) is None
    agrees(f, (X,), (X + 1, 1), (X[:3], 5.0))


@pytest.mark.parametrize(
    "body",
    [
        "print(x)",
        "global GAIN; GAIN = 1",
        "return x if x[0] else -x",
    ],
)
def test_without_source_anything_doubtful_is_refused(body, capsys):
    log = [0]
    with pytest.raises(Unsupported):
        Walked(defined_by(f"def f(x, log):\n    {body}"))(X, log)
    assert (log, capsys.readouterr().out) == ([0], "")
