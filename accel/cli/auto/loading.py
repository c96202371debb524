"""Compile the user's modules so that each function asks its Watch before it runs.

A watched function is the same object as ever, with no wrapper around it. Only its code differs,
until the Watch puts the plain code back:

    def f(x):
        if __accel_watches__[7].is_hot(x):
            try:
                return __accel_watches__[7].run(x)
            except:
                __accel_watches__[7].mend_traceback()
                raise
        ...
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import TypeVar

from accel import config
from accel.cli.auto.watching import WATCHES, Watch, Watcher
from tracer.syntax.code_objects import codes_in, is_installed

Node = TypeVar("Node", bound=ast.AST)

_HARMLESS_DECORATORS = ("staticmethod", "classmethod")
# These read a function's bytecode, or send it to a process that has no Watches.
_READ_BYTECODE = {"cloudpickle", "dask", "dill", "distributed", "joblib", "numba", "ray", "taichi"}
_PROLOGUE = """\
if {watch}.is_hot({arguments}):
    try:
        return {watch}.run({arguments})
    except:
        {watch}.mend_traceback()
        raise
"""


class Loader:
    """A finder on `sys.meta_path`, for the modules that are not installed."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        vars(builtins)[WATCHES] = watcher.watches

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):
                sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in config.PACKAGES or (path and any(map(_is_installed, path))):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and not _is_installed(spec.loader.path):
            spec.loader = _WatchedFile(name, spec.loader.path, self)
        return spec

    def compile(self, source: bytes, path: str) -> CodeType:
        tree = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        assert isinstance(tree, ast.Module)
        imported = set(_packages_in(tree))
        # Whoever imports accel has chosen their kernels, and needs no advice.
        is_left = imported & _READ_BYTECODE or ("accel" in imported and not self._watcher.compiles)
        if is_left or not (definitions := list(_definitions(tree.body))):
            return compile(tree, path, "exec", dont_inherit=True)

        watches = self._watcher.watches
        numbers = range(len(watches), len(watches) + len(definitions))
        plain = [ast.FunctionDef(**vars(d)) for d in definitions]
        for number, d in zip(numbers, definitions, strict=True):
            attach = _at(d, ast.parse(f"{WATCHES}[{number}].attach", mode="eval").body)
            d.decorator_list = [*d.decorator_list, attach]
        code = compile(tree, path, "exec", dont_inherit=True)
        for number, d in zip(numbers, definitions, strict=True):
            start = int(ast.get_docstring(d) is not None)
            d.body = [*d.body[:start], _prologue(d, number), *d.body[start:]]
        with warnings.catch_warnings(action="ignore"):  # Python has given them once
            watched = compile(tree, path, "exec", dont_inherit=True)
        by_place = {(c.co_name, c.co_firstlineno): c for c in codes_in(watched)}
        for d in plain:
            first_line = min([d.lineno, *(node.lineno for node in d.decorator_list)])
            watches.append(Watch(self._watcher, d, by_place.get((d.name, first_line))))
        return code


class _WatchedFile(SourceFileLoader):
    """It neither reads nor writes cached bytecode."""

    def __init__(self, name: str, path: str, loader: Loader) -> None:
        super().__init__(name, path)
        self._loader = loader

    def get_code(self, fullname: str) -> CodeType:
        return self._loader.compile(self.get_data(self.path), self.path)


def _is_installed(path: str) -> bool:
    standard = os.path.dirname(os.__file__) + os.sep
    return path.startswith(standard) or is_installed(path)


def _packages_in(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def _definitions(block: list[ast.stmt]) -> Iterator[ast.FunctionDef]:
    """Functions and methods, but not those inside functions, which are compiled with those."""
    for s in block:
        if isinstance(s, ast.ClassDef):
            yield from _definitions(s.body)
        elif isinstance(s, ast.If):
            yield from _definitions(s.body + s.orelse)
        elif isinstance(s, ast.FunctionDef) and _can_watch(s):
            yield s


def _can_watch(d: ast.FunctionDef) -> bool:
    names = [getattr(decorator, "id", None) for decorator in d.decorator_list]
    return (
        all(name in _HARMLESS_DECORATORS for name in names)
        and d.name != "__del__"  # it may run when the builtins are gone
        and not any(a.arg.startswith("__") for a in d.args.kwonlyargs)  # only its use is mangled
        and not any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(d))
    )


def _prologue(d: ast.FunctionDef, number: int) -> ast.stmt:
    given = d.args
    arguments = [a.arg for a in (*given.posonlyargs, *given.args)]
    arguments += [f"*{given.vararg.arg}"] if given.vararg else []
    arguments += [f"{a.arg}={a.arg}" for a in given.kwonlyargs]
    arguments += [f"**{given.kwarg.arg}"] if given.kwarg else []
    text = _PROLOGUE.format(watch=f"{WATCHES}[{number}]", arguments=", ".join(arguments))
    return _at(d, ast.parse(text).body[0])


def _at(d: ast.FunctionDef, tree: Node) -> Node:
    for node in ast.walk(tree):
        vars(node).update(lineno=d.lineno, end_lineno=d.lineno, col_offset=-1, end_col_offset=-1)
    return tree
