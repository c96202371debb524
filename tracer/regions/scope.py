"""What is known about the function that is being split, as a whole."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
from itertools import count
from types import FunctionType, ModuleType

from tracer.syntax import surgery
from tracer.syntax.code_objects import closure_of
from tracer.syntax.flow import NO_NAMES, Context, Flow, Names, Way
from tracer.syntax.names import last_name, mentions
from tracer.syntax.surgery import PREFIX, Block
from tracer.syntax.trees import Tree

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_READS_FRAMES = frozenset(("_getframe", "currentframe", "f_locals", "set_trace", "breakpoint"))
_READS_LOCALS = frozenset(("locals", "eval", "exec"))
_READS_LOCALS_UNLESS_GIVEN_MORE = frozenset(("vars", "dir"))
# numexpr and pandas look up the names in a string among their caller's locals.
_EVALUATES_TEXT = frozenset(("evaluate", "eval", "query", "bmat"))
_NONLOCAL = re.compile(r"\bnonlocal\b((?:\\\n|[^\n#;])*)")


class Scope:
    """A function's statements and the kinds of its names. It holds no values of the closure."""

    def __init__(self, function: FunctionType, tree: Tree) -> None:
        self.code = function.__code__
        self.globals = function.__globals__
        self.tree = tree
        self.flow = Flow()
        self.parameters = surgery.parameters_of(tree.args)
        self.free = frozenset(self.code.co_freevars)
        self.free_modules = {n: x for n, x in closure_of(function).items() if type(x) is ModuleType}

        body = tree.body if isinstance(tree.body, list) else [ast.Return(tree.body)]
        body = surgery.all_located([*body, ast.Return(None)], tree)
        found = mentions(body)
        self.body = [surgery.transformed(s, self._simplified) for s in body]
        self.declared_global = frozenset(found.declared_global)
        # Regions take free variables as arguments, so those count as locals here.
        self.locals = {*found.locals, *self.parameters, *self.free}

        # Any call may rebind a volatile name; a closure may see a shared one being rebound.
        self.volatile = _rebound_by_others(function, body) & (self.free | found.captured)
        self.shared = self.volatile | self.free | _rebound_after_capture(self.body, self.locals)

        effect = self.flow.of_block(self.body)
        given = frozenset(self.parameters)
        self._unsteady = (effect.reads - given - self.free) | effect.deletes | self.volatile
        live = dict.fromkeys(Way, NO_NAMES)
        self.context = Context(live, self.shared, given, given | self.free)
        self.lists = _always_lists(body) - given - self.free - self.volatile - self.declared_global
        self._numbers = count()

    def temporary(self, kind: str) -> str:
        name = f"{PREFIX}{kind}{next(self._numbers)}"
        self.locals.add(name)
        return name

    def is_steady(self, name: str) -> bool:
        """Reading it cannot fail, and gives the same anywhere in one statement."""
        return name in self.locals and name not in self._unsteady

    def _simplified(self, node: ast.AST) -> ast.AST | None:
        """Drop declarations, and spell out what depends on the function that it stands in."""
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() | ast.ClassDef():
                return node
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None, target=ast.Name()):
                return ast.copy_location(ast.Pass(), node)
            case ast.AnnAssign(value=ast.expr() as value):
                plain = ast.copy_location(ast.Assign([node.target], value, lineno=0), node)
                return surgery.transformed(plain, self._simplified)
            case ast.Call(func=ast.Name(id="super"), args=[]) if "__class__" in self.free:
                names = ("__class__", *self.parameters[:1])
                return surgery.changed(
                    node, args=[surgery.located(surgery.load(n), node) for n in names]
                )
        return None


def can_split(function: FunctionType, tree: Tree) -> bool:
    """False for a function that can be suspended, or whose frame somebody looks at."""
    if function.__code__.co_flags & _SUSPENDS or getattr(tree, "type_params", None):
        return False
    for node in ast.walk(tree):
        name = last_name(node)
        if name in _READS_FRAMES or name.startswith(PREFIX):
            return False
        if isinstance(node, ast.Name):
            helper = function.__globals__.get(name)
            if type(helper) is FunctionType and "f_locals" in helper.__code__.co_names:
                return False
        elif isinstance(node, ast.Call) and _reads_locals(node):
            return False
    return True


def _reads_locals(call: ast.Call) -> bool:
    name = last_name(call.func)
    if isinstance(call.func, ast.Attribute):
        owner = last_name(call.func.value)
        if owner in ("inspect", "numexpr", "ne"):
            return True
    elif name in _READS_LOCALS or (name in _READS_LOCALS_UNLESS_GIVEN_MORE and not call.args):
        return True
    text = any(isinstance(arg, ast.Constant | ast.JoinedStr) for arg in call.args[:1])
    return text and name in _EVALUATES_TEXT


def _always_lists(body: Block) -> Names:
    """Names that are only ever given new lists."""
    displays: set[ast.AST] = set()
    nodes = [node for statement in body for node in ast.walk(statement)]
    for node in nodes:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                pairs = list(zip(targets, values, strict=False))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                pairs = [(target, value)]
            case _:
                continue
        displays.update(name for name, new in pairs if isinstance(new, ast.List | ast.ListComp))
    stores = [n for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)]
    return frozenset(n.id for n in stores) - {n.id for n in stores if n not in displays}


def _rebound_by_others(function: FunctionType, body: Block) -> Names:
    """Names that some function declares `nonlocal`: one inside this one, or any in its file."""
    nodes = (node for statement in body for node in ast.walk(statement))
    names = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    if free := function.__code__.co_freevars:
        text = "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))
        declared = re.findall(r"\w+", " ".join(_NONLOCAL.findall(text)))
        names.update(set(declared).intersection(free) if text else free)
    return frozenset(names)


def _rebound_after_capture(body: Block, local: set[str]) -> Names:
    captured: set[str] = set()
    rebound: set[str] = set()

    def visit(block: Block) -> None:
        for statement in block:
            whole = isinstance(statement, (*surgery.LOOPS, *surgery.TRIES))  # no order inside these
            found = mentions([statement] if whole else surgery.header_of(statement))
            captured.update(found.captured)
            rebound.update(captured & found.bound)
            if not whole:
                for inner in surgery.blocks_of(statement):
                    visit(inner)

    visit(body)
    return frozenset(rebound & local)
