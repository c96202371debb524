"""Find the syntax tree of a function.

A file can change after it was imported, so a tree counts only if it compiles to the loaded code.
"""

import __future__

import ast
import copy
import dis
import inspect
import linecache
import sys
import warnings
import weakref
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

from tracer.syntax.code_objects import codes_in, nested
from tracer.syntax.shipped_source import received_for
from tracer.syntax.stand_ins import original_of

Tree: TypeAlias = ast.FunctionDef | ast.Lambda
Position: TypeAlias = tuple[object, ...]

# By identity, because code objects from different files can be equal.
_trees: dict[int, tuple[weakref.ref[CodeType], Tree | None]] = {}

_KIND_FLAGS = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
)
_PADDING = frozenset(("EXTENDED_ARG", "NOP", "PUSH_NULL", "RESUME"))
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_NAME_FIELDS: dict[type, str] = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.FunctionDef: "name",
}


def register(code: CodeType, tree: Tree | None) -> None:
    """Say which tree a code object was compiled from."""
    key, trees = id(code), _trees
    trees[key] = weakref.ref(code, lambda _: trees.pop(key, None)), tree


def tree_of(function: FunctionType) -> Tree | None:
    """The function's tree, with true line numbers and private names mangled. Do not change it."""
    code = function.__code__
    if id(code) not in _trees:
        with warnings.catch_warnings(action="ignore"):  # the user saw the SyntaxWarnings on import
            register(code, _search(original_of(function)))
    return _trees[id(code)][1]


def position_of(node: ast.AST) -> Position:
    """It outlasts the copying of a node, and is the same in every process."""
    return type(node).__name__, *(getattr(node, name, None) for name in node._attributes)


def _search(function: FunctionType) -> Tree | None:
    code = function.__code__
    for lines in _versions_of_file(function):
        for candidate in _candidates(code, lines):
            tree = _mangled(candidate, code)
            if _compiles_to(tree, function):
                return tree
    return None


def _versions_of_file(function: FunctionType) -> Iterator[list[str]]:
    code = function.__code__
    remembered = linecache.getlines(code.co_filename, function.__globals__)
    yield remembered
    linecache.checkcache(code.co_filename)
    if (current := linecache.getlines(code.co_filename, function.__globals__)) is not remembered:
        yield current
    if interactive := getattr(linecache, "_getlines_from_code", None):  # the REPL since 3.13
        yield interactive(code)
    yield from received_for(code)


def _candidates(code: CodeType, lines: list[str]) -> Iterator[Tree]:
    if code.co_name != "<lambda>" and (own := _parse_own_lines(code, lines)):
        yield own
    for tree in _functions_in("".join(lines)):
        if isinstance(tree, ast.Lambda):
            if code.co_name == "<lambda>" and tree.lineno == code.co_firstlineno:
                yield tree
        elif tree.name == code.co_name:
            # An edit higher up in the file may have moved it.
            first = min([tree.lineno, *(decorator.lineno for decorator in tree.decorator_list)])
            yield ast.increment_lineno(copy.deepcopy(tree), code.co_firstlineno - first)


def _parse_own_lines(code: CodeType, lines: list[str]) -> ast.FunctionDef | None:
    """Parse one `def` without the rest of its file."""
    start = code.co_firstlineno - 1
    if not 0 <= start < len(lines):
        return None
    indent = len(lines[start]) - len(lines[start].lstrip())
    stop = max((end or 0 for _, end, _, _ in code.co_positions()), default=0)
    while stop < len(lines) and lines[stop][: indent + 1].strip()[:1] in ("", "#", ")", "]", "}"):
        stop += 1
    preamble = "\n" * (start - 1) + "if 1:\n" if indent else "\n" * start
    try:
        body = ast.parse(preamble + "".join(lines[start:stop])).body
    except (SyntaxError, ValueError):
        return None
    if body and isinstance(body[0], ast.If):
        body = body[0].body
    return body[0] if body and isinstance(body[0], ast.FunctionDef) else None


@lru_cache(maxsize=4)
def _functions_in(text: str) -> list[Tree]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Tree)]
    except (SyntaxError, ValueError):
        return []


def _mangled(tree: Tree, code: CodeType) -> Tree:
    """Inside `class C`, `__x` means `_C__x`."""
    path = code.co_qualname.split(".")
    classes = [a for a, b in pairwise(path) if "<" not in a and b != "<locals>"]
    owner = classes[-1].lstrip("_") if classes else ""

    def private(root: Tree) -> Iterator[tuple[ast.AST, str]]:
        for node in ast.walk(root):
            if node is not root and (field := _NAME_FIELDS.get(type(node))):
                name = getattr(node, field)
                if name.startswith("__") and not name.endswith("__"):
                    yield node, field

    if owner and any(private(tree)):
        tree = copy.deepcopy(tree)
        for node, field in private(tree):
            setattr(node, field, f"_{owner}{getattr(node, field)}")
    return tree


def _compiles_to(tree: Tree, function: FunctionType) -> bool:
    code = function.__code__
    bare = copy.copy(tree)
    bare.args = copy.copy(tree.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    if isinstance(bare, ast.FunctionDef):
        bare.name, bare.decorator_list = "<candidate>", []

    # Calls through an imported name compile differently. With a wrong guess they compare slowly.
    names = function.__globals__
    imports = [n for n in code.co_names if type(names.get(n)) is ModuleType and n.isidentifier()]
    text = "".join(f"import {name}\n" for name in imports)
    try:
        module: Any = ast.parse(f"{text}def outer({', '.join(code.co_freevars)}): pass")
        wrapped = ast.copy_location(ast.Expr(bare), bare) if isinstance(bare, ast.Lambda) else bare
        module.body[-1].body = [wrapped]
        has_rewritten_asserts = any("@pytest_ar" in inner.co_names for inner in codes_in(code))
        if has_rewritten_asserts and (pytest := sys.modules.get("_pytest.assertion.rewrite")):
            module = copy.deepcopy(module)
            pytest.rewrite_asserts(module, b"")
        flags = code.co_flags & __future__.annotations.compiler_flag
        compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return False
    return _same_code(nested(nested(compiled)[-1])[-1], code)


def _same_code(a: CodeType, b: CodeType) -> bool:
    if _interface(a) != _interface(b) or len(nested(a)) != len(nested(b)):
        return False
    if not all(map(_same_code, nested(a), nested(b))):
        return False
    return _exact_form(a) == _exact_form(b) or _loose_form(a) == _loose_form(b)


def _interface(code: CodeType) -> tuple[object, ...]:
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    names = code.co_varnames, code.co_freevars, code.co_cellvars
    return counts, names, code.co_flags & _KIND_FLAGS


def _spelling(constant: object) -> object:
    """Tells apart constants that are merely equal, such as 1 and 1.0."""
    if isinstance(constant, frozenset):
        return frozenset(map(_spelling, constant))
    return "code" if isinstance(constant, CodeType) else (repr(constant),)


def _exact_form(code: CodeType) -> tuple[object, ...]:
    return code.co_code, code.co_names, [*map(_spelling, code.co_consts)], code.co_exceptiontable


def _loose_form(code: CodeType) -> list[object]:
    """The instructions, less the difference between calling a method and calling an attribute."""
    kept: list[dis.Instruction] = []
    position = {}
    for instruction in dis.get_instructions(code):
        position[instruction.offset] = len(kept)
        if instruction.opname not in _PADDING:
            kept.append(instruction)
    return [
        (
            i.opname.replace("LOAD_METHOD", "LOAD_ATTR"),
            position[i.argval] if i.opcode in _JUMPS else _spelling(_operand(i, code)),
        )
        for i in kept
    ]


def _operand(instruction: dis.Instruction, code: CodeType) -> object:
    if instruction.opcode in dis.hasconst and instruction.arg is not None:
        return code.co_consts[instruction.arg]
    return instruction.argval
