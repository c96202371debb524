"""The patterns of `match`. Their structure is settled while tracing, and their values later."""

from __future__ import annotations

import ast
import collections.abc
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tracer.arrays.values.scalars import expr_of, scalar
from tracer.ir.expr import FALSE, TRUE, Expr, all_of, any_of
from tracer.python.containers import contents, conversion
from tracer.python.control import branches, unions
from tracer.python.operations import attributes, lookup, operators
from tracer.python.state.objects import MISSING, Dict, List, Union, describe, real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

# In `case int(n)`, the one positional pattern is for the subject itself.
_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


class Match(NamedTuple):
    holds: Expr
    captures: dict[str, Any]  # they mean something only if it holds


_NO_MATCH = Match(FALSE, {})


def match(w: Walker, pattern: ast.pattern, subject: Any) -> Match:
    match pattern:
        case ast.MatchValue(value):
            return Match(w.truth(w.operate(operator.eq, subject, w.evaluate(value))), {})
        case ast.MatchSingleton(constant):
            return Match(operators.identical(w, subject, constant), {})
        case ast.MatchAs(inner, name):
            holds, captures = match(w, inner, subject) if inner else (TRUE, {})
            return Match(holds, captures | ({name: subject} if name else {}))
        case ast.MatchOr(alternatives):
            return _first(w, alternatives, subject)
    if type(subject := unions.narrow(w, subject)) is Union:
        return _joined(branches.for_each_option(w, subject, lambda v: _flat(match(w, pattern, v))))
    if isinstance(pattern, ast.MatchSequence):
        return _sequence(w, pattern.patterns, subject)
    if isinstance(pattern, ast.MatchMapping):
        return _mapping(w, pattern, subject)
    assert isinstance(pattern, ast.MatchClass)
    return _instance(w, pattern, subject)


def _flat(found: Match) -> tuple[Any, dict[str, Any]]:
    """As a value that can cross a join."""
    captures = {} if found.holds is FALSE else dict(sorted(found.captures.items()))
    return scalar(found.holds, bool), captures


def _joined(result: tuple[Any, Any]) -> Match:
    """The arms that cannot match have captured nothing, so their option is left out."""
    holds, captures = result
    if type(captures) is Union:
        captures = max((option for _, option in captures.options), key=len)
    return Match(expr_of(holds), captures)


def _first(w: Walker, alternatives: Sequence[ast.pattern], subject: Any) -> Match:
    found = match(w, alternatives[0], subject)
    if len(alternatives) == 1 or found.holds is TRUE:
        return found
    other = _first(w, alternatives[1:], subject)
    if FALSE in (found.holds, other.holds):
        return other if found.holds is FALSE else found
    captures = found.captures and branches.fork(
        w,
        found.holds,
        lambda: found.captures,
        lambda: {k: other.captures[k] for k in found.captures},
    )
    return Match(any_of(found.holds, other.holds), captures)


def _all(w: Walker, pairs: Iterable[tuple[ast.pattern, Any]]) -> Match:
    result = Match(TRUE, {})
    for pattern, subject in pairs:
        holds, captures = match(w, pattern, subject)
        if holds is FALSE:
            return _NO_MATCH
        result = Match(all_of(result.holds, holds), result.captures | captures)
    return result


def _sequence(w: Walker, patterns: Sequence[ast.pattern], subject: Any) -> Match:
    kind = real_type(subject)
    if not issubclass(kind, collections.abc.Sequence) or issubclass(kind, str | bytes | bytearray):
        return _NO_MATCH
    if not contents.is_sequence(subject):
        raise Unsupported(f"a sequence pattern on {describe(subject)}")
    items, patterns = list(contents.items_of(w, subject)), list(patterns)
    for start, pattern in enumerate(patterns):
        stop = len(items) - (len(patterns) - start - 1)
        if isinstance(pattern, ast.MatchStar):
            if stop < start:
                return _NO_MATCH
            items[start:stop] = [List("list", tuple(items[start:stop]))]
            patterns[start] = ast.MatchAs(None, pattern.name)
    return _all(w, zip(patterns, items, strict=True)) if len(items) == len(patterns) else _NO_MATCH


def _mapping(w: Walker, pattern: ast.MatchMapping, subject: Any) -> Match:
    if not issubclass(real_type(subject), collections.abc.Mapping):
        return _NO_MATCH
    entries = dict(contents.entries_of(w, subject))
    keys = [conversion.constant(w, w.evaluate(key)) for key in pattern.keys]
    if len(set(keys)) < len(keys):
        raise Unsupported("a mapping pattern with a key that is there twice")
    if not all(key in entries for key in keys):
        return _NO_MATCH
    pairs = list(zip(pattern.patterns, map(entries.pop, keys), strict=True))
    return _all(w, [*pairs, (ast.MatchAs(None, pattern.rest), Dict("dict", entries))])


def _instance(w: Walker, pattern: ast.MatchClass, subject: Any) -> Match:
    kind = w.evaluate(pattern.cls)
    if not isinstance(kind, type):
        raise Unsupported("a class pattern without a class")
    if not w.call(isinstance, (subject, kind), {}):
        return _NO_MATCH
    positional, parts = pattern.patterns, []
    names: Sequence[str] = ()
    if positional and lookup.class_attribute(kind, "__match_args__") is not MISSING:
        names = conversion.constant(w, attributes.get(w, kind, "__match_args__"))[: len(positional)]
    elif positional and issubclass(kind, _MATCH_THEMSELVES):
        parts.append(subject)
    names = [*names, *pattern.kwd_attrs]
    patterns = [*positional, *pattern.kwd_patterns]
    if len(parts) + len(set(names)) != len(patterns):
        raise Unsupported(f"a pattern that does not fit the class {kind.__name__}")
    for name in names:
        parts.append(attributes.find(w, subject, name))
        if parts[-1] is MISSING:
            return _NO_MATCH
    return _all(w, zip(patterns, parts, strict=True))
