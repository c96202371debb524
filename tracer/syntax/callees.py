"""The functions that calls name through globals and modules, found without running anything."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Container, Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tracer.syntax.liveness import usage_of
from tracer.syntax.trees import Tree

_KINDS = (FunctionType, BuiltinFunctionType, np.ufunc, type(np.sum), type)


def callee_of(call: ast.Call, names: Mapping[str, object], local: Container[str]) -> Any:
    """A plain function or class, as it is bound now; or None."""

    def find(node: ast.expr) -> object:
        if isinstance(node, ast.Attribute):
            return (
                vars(base).get(node.attr) if type(base := find(node.value)) is ModuleType else None
            )
        if isinstance(node, ast.Name) and node.id not in local:
            return names[node.id] if node.id in names else vars(builtins).get(node.id)
        return None

    found = find(call.func)
    is_method = type(found) is BuiltinFunctionType and type(found.__self__) is not ModuleType
    return found if type(found) in _KINDS and not is_method else None


def local_names(function: FunctionType, tree: Tree) -> frozenset[str]:
    return usage_of(tree).local.union(function.__code__.co_freevars)


def full_name(callee: Any) -> str:
    name = getattr(callee, "__qualname__", callee.__name__)
    return f"{getattr(callee, '__module__', None)}.{name}"
