"""What the syntax alone says about calls, and about the work in an expression."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType

import numpy as np

from tracer.regions.scope import Scope
from tracer.syntax.names import last_name
from tracer.syntax.surgery import COMPREHENSIONS, FUNCTIONS, LOOPS

LIBRARIES = sys.stdlib_module_names | {"accel", "matplotlib", "numpy", "pandas", "scipy"}

_NUMERIC = frozenset(("numpy", "scipy", "math", "cmath"))
# SciPy's solvers, which call their first argument again and again.
_CALL_BACK = frozenset(
    """bisect brentq dblquad fmin fsolve least_squares leastsq minimize
    minimize_scalar newton odeint quad root root_scalar solve_bvp solve_ivp""".split()  # noqa: SIM905
)
_ARRAY_BUILTINS = frozenset(("abs", "divmod", "max", "min", "pow", "sum"))
_SCALAR_BUILTINS = frozenset(
    ("bool", "complex", "float", "int", "isinstance", "len", "range", "round", "slice", "str")
)
# NumPy's functions and methods that write an argument or call back.
_INTRUSIVE = frozenset(
    """apply_along_axis apply_over_axes at copyto fill fill_diagonal fromfunction fromiter partition
    piecewise place put put_along_axis putmask resize setfield setflags shuffle""".split()  # noqa: SIM905
)
_DRAWS = frozenset(("integers", "normal", "random", "standard_normal", "uniform"))
_QUIET_METHODS = frozenset(dir(np.ndarray)) - _INTRUSIVE - {"sort"} | _DRAWS
_LOGGING = frozenset(("debug", "error", "info", "warning", "write"))
# Nobody rebinds these in the middle of a call to them.
_STEADY_METHODS = _QUIET_METHODS | _LOGGING | {"append", "extend"}

_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.AugAssign)
WORTH_TRACING = 2  # operations; a lone one has nothing to fuse with


def library_name(node: ast.AST, scope: Scope) -> str:
    """`numpy.fft.fft` for `np.fft.fft`; empty unless the node is a name from a known library."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if not isinstance(node, ast.Name):
        return ""
    if node.id in scope.locals:
        value: object = scope.free_modules.get(node.id)
    elif node.id in scope.globals:
        value = scope.globals[node.id]
    else:
        return f"builtins.{node.id}" if hasattr(builtins, node.id) and not attributes else ""
    if type(value) is ModuleType:
        path = [value.__name__, *attributes]
    elif type(value) in (np.ufunc, type(np.sum)):  # imported by name
        path = ["numpy", node.id, *attributes]
    else:
        return ""
    return ".".join(path) if path[0].partition(".")[0] in LIBRARIES else ""


def calls_back(call: ast.Call, scope: Scope) -> bool:
    """Whether it is one of SciPy's solvers, and its first argument the function to call."""
    if isinstance(call.func, ast.Name) and call.func.id not in scope.locals:  # imported by name
        found = scope.globals.get(call.func.id)
        name = f"{found.__module__}.{found.__name__}" if type(found) is FunctionType else ""
    else:
        name = library_name(call.func, scope)
    is_solver = name.startswith("scipy.") and name.rpartition(".")[2] in _CALL_BACK
    is_plain = bool(call.args) and not isinstance(call.args[0], ast.Starred)
    return is_solver and is_plain and not any(map(_may_ask_for_workers, call.keywords))


def _may_ask_for_workers(keyword: ast.keyword) -> bool:
    """They would pickle the function, which a split one does not allow."""
    if keyword.arg == "options" and isinstance(keyword.value, ast.Dict):
        return any(getattr(key, "value", "workers") == "workers" for key in keyword.value.keys)
    return keyword.arg in ("options", "workers", None)


def is_quiet(call: ast.Call, scope: Scope) -> bool:
    """The callee runs none of the user's code and changes none of its arguments."""
    name = last_name(call.func)
    if name in _INTRUSIVE or any(keyword.arg in ("out", "key", None) for keyword in call.keywords):
        return False
    library = library_name(call.func, scope).split(".")
    if library[0] == "builtins":
        return name in _ARRAY_BUILTINS or name in _SCALAR_BUILTINS
    if library[0] == "scipy":  # its solvers and integrators call back
        return library[1:2] in (["fft"], ["linalg"], ["special"])
    if library[0]:
        return library[0] in _NUMERIC
    return isinstance(call.func, ast.Attribute) and name in _QUIET_METHODS


def all_quiet(nodes: Iterable[ast.AST], scope: Scope) -> bool:
    return all(is_quiet(n, scope) for n in evaluated(nodes) if isinstance(n, ast.Call))


def without_effects(nodes: Iterable[ast.AST], scope: Scope) -> bool:
    """Quiet, and with no random draw, so that nothing shows whether they ran before an error."""
    return all(
        is_quiet(node, scope)
        and last_name(node.func) not in _DRAWS
        and not library_name(node.func, scope).startswith("numpy.random.")
        for node in evaluated(nodes)
        if isinstance(node, ast.Call)
    )


def is_steady_method(callee: ast.expr) -> bool:
    return isinstance(callee, ast.Attribute) and callee.attr in _STEADY_METHODS


def work_in(nodes: Iterable[ast.AST], scope: Scope) -> int:
    """How many array operations the nodes might do, counted no further than WORTH_TRACING."""
    total = 0
    for node in evaluated(nodes):
        total += _work(node, scope)
        if total >= WORTH_TRACING:
            return WORTH_TRACING
    return total


def _work(node: ast.AST, scope: Scope) -> int:
    match node:
        case ast.UnaryOp(operand=ast.Constant()) | ast.UnaryOp(op=ast.Not()):
            return 0
        case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
            return 0
        case ast.Subscript(ctx=ast.Store()):
            return 1
        case ast.Call():
            library, _, name = library_name(node.func, scope).partition(".")
            if library == "builtins":
                return int(name in _ARRAY_BUILTINS)
            if library:
                return int(library in ("numpy", "scipy"))
            return 1 if is_quiet(node, scope) else WORTH_TRACING
    if isinstance(node, LOOPS + COMPREHENSIONS):
        return WORTH_TRACING
    return int(isinstance(node, _OPERATIONS))


def evaluated(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and their parts, less the bodies of functions."""
    todo = list(nodes)[::-1]
    while todo:
        node = todo.pop()
        if not isinstance(node, FUNCTIONS):
            yield node
            todo += list(ast.iter_child_nodes(node))[::-1]
