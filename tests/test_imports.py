"""The shape of the source: no import depends on another having come first."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter

from tests.support import ROOT

FILES = [path for top in ("accel", "tracer", "lower") for path in (ROOT / top).rglob("*.py")]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in FILES
}
RECURSIVE = "tracer.python.interpret"

# Each module is imported with none of ours loaded. Compiling each file once keeps that quick.
EACH_FIRST = """
import functools, importlib, importlib.machinery, sys

loader = importlib.machinery.SourceFileLoader
get_code, codes = loader.get_code, {}
loader.get_code = lambda self, name: codes.get(name) or codes.setdefault(name, get_code(self, name))
for module in sys.argv[1:]:
    for name in [n for n in sys.modules if n.partition(".")[0] in ("accel", "tracer", "lower")]:
        del sys.modules[name]
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        assert error.name.partition(".")[0] in ("numba", "cuda", "torch", "cupy"), module
"""


def imported_by(path):
    """Imports inside functions count, and so do those for type checkers."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in MODULES else node.module


def test_every_module_can_be_the_first_one_imported():
    modules = sorted(set(MODULES) - {"accel.__main__"})
    subprocess.run([sys.executable, "-c", EACH_FIRST, *modules], check=True)


def test_only_the_interpreter_has_a_cycle():
    def node(module):
        return RECURSIVE if module.startswith(RECURSIVE) else module

    graph = graphlib.TopologicalSorter()
    for module, path in MODULES.items():
        graph.add(node(module), *({node(m) for m in imported_by(path)} - {node(module)}))
    graph.prepare()  # raises CycleError


def test_no_folder_holds_more_than_25_modules():
    assert Counter(path.parent for path in FILES).most_common(1)[0][1] <= 25
