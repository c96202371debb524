"""The shape of the source: no import depends on another having come first."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter
from functools import cache

from tests.support import ROOT

FILES = [path for top in ("accel", "tracer", "lower") for path in (ROOT / top).rglob("*.py")]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in FILES
}
RECURSIVE = "tracer.python.interpret"

# Each group is imported with none of ours loaded. Compiling each file once keeps that quick.
EACH_FIRST = """
import functools, importlib, importlib.machinery, sys

loader = importlib.machinery.SourceFileLoader
get_code, codes = loader.get_code, {}
loader.get_code = lambda self, name: codes.get(name) or codes.setdefault(name, get_code(self, name))
for group in sys.argv[1:]:
    for name in [n for n in sys.modules if n.partition(".")[0] in ("accel", "tracer", "lower")]:
        del sys.modules[name]
    for module in group.split(","):
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            assert error.name.partition(".")[0] in ("numba", "cuda", "torch", "cupy"), module
"""


@cache
def imported_by(module):
    """Imports inside functions count, and so do those for type checkers."""
    found, pending = set(), [ast.parse(MODULES[module].read_text("utf-8"))]
    for node in pending:
        if isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in inner}
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, field, ())
    return found & MODULES.keys()


@cache
def started_by(module):
    """Importing a module runs the packages around it too, unless they have been entered."""
    around = {
        name.rsplit(".", levels)[0]
        for name in imported_by(module)
        for levels in range(1, name.count(".") + 1)
    }
    return imported_by(module) | {p for p in around if not f"{module}.".startswith(f"{p}.")}


def leads_back(module):
    reached, new = set(), started_by(module)
    while new:
        reached |= new
        new = set().union(*map(started_by, new)) - reached
    return module in reached


def test_every_module_can_be_the_first_one_imported():
    """Only one that leads back to itself can be found half run. The rest are imported once."""
    modules = sorted(set(MODULES) - {"accel.__main__"})
    groups = [*filter(leads_back, modules), ",".join(modules)]
    subprocess.run([sys.executable, "-c", EACH_FIRST, *groups], check=True)


def test_only_the_interpreter_has_a_cycle():
    def node(module):
        return RECURSIVE if module.startswith(RECURSIVE) else module

    graph = graphlib.TopologicalSorter()
    for module in MODULES:
        graph.add(node(module), *({node(m) for m in imported_by(module)} - {node(module)}))
    graph.prepare()  # raises CycleError


def test_no_folder_holds_more_than_25_modules():
    assert Counter(path.parent for path in FILES).most_common(1)[0][1] <= 25
