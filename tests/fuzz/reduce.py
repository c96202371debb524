"""Makes a failing case smaller, one step at a time, for as long as it still fails."""

import re
import time
from dataclasses import replace

import numpy as np

from tests.fuzz.inputs import Input


def reduce(case, still_fails, seconds=60):
    end, progress = time.monotonic() + seconds, True
    while progress:
        progress = False
        for step in _STEPS:
            at = 0
            while at < len(candidates := list(step(case))) and time.monotonic() < end:
                if _compiles(candidates[at]) and still_fails(candidates[at]):
                    case, progress = candidates[at], True
                else:
                    at += 1
    return case


def _compiles(case):
    try:
        compile(case.source, "<candidate>", "exec")
    except SyntaxError:  # a `break` has lost its loop
        return False
    return True


def _spliced(items, at, *new):
    return (*items[:at], *new, *items[at + 1 :])


def _fewer_calls(case):
    if len(case.sizes) > 1:
        yield from (replace(case, sizes=(sizes,)) for sizes in case.sizes)


def _fewer_results(case):
    for at in range(len(case.results)):
        yield replace(case, results=_spliced(case.results, at))


def _shorter_blocks(block):
    for at, s in reversed(list(enumerate(block))):
        yield _spliced(block, at)
        for name in "body", "otherwise":
            if inner := getattr(s, name):
                yield _spliced(block, at, *inner)
                for shorter in _shorter_blocks(inner):
                    yield _spliced(block, at, replace(s, **{name: shorter}))


def _fewer_statements(case):
    yield from (replace(case, body=body) for body in _shorter_blocks(case.body))


def _earlier_results(case):
    """Stop at a definition and return that instead."""
    for at, s in enumerate(case.body[:-1]):
        if found := re.fullmatch(r"(v\d+) = \{0\}", s.template):
            result = replace(s.children[0], template=found[1], children=())
            yield replace(case, body=case.body[: at + 1], results=(result,))


def _rewritten(nodes, alternatives):
    """The nodes, with one expression anywhere in them replaced by one of its alternatives."""
    for at, node in enumerate(nodes):
        if node.dtype is not None:
            yield from (_spliced(nodes, at, other) for other in alternatives(node))
        for name in "children", "body", "otherwise":
            for inner in _rewritten(getattr(node, name), alternatives):
                yield _spliced(nodes, at, replace(node, **{name: inner}))


def _operands_for_expressions(case):
    def of_same_type(node):
        return (e for e in node.descendants() if repr(e.dtype) == repr(node.dtype))

    yield from (replace(case, body=body) for body in _rewritten(case.body, of_same_type))


def _inputs_for_expressions(case):
    name = f"x{1 + max([0, *map(int, re.findall(r'x([0-9]+)', case.source))])}"
    sizes = {extent: size for size, extent in case.sizes[0].items()}
    replaced = []

    def new_input(node):
        if not node.is_python and (node.children or node.template.startswith(("v", "np."))):
            replaced.append(node)
            yield replace(node, template=name, children=())

    for body in _rewritten(case.body, new_input):
        shape = tuple(sizes.get(extent, extent) for extent in replaced[-1].shape)
        spec = Input(
            name, np.dtype(replaced[-1].dtype).name.replace("bool", "bool_"), shape or None
        )
        yield replace(case, body=body, inputs=(*case.inputs, spec))


def _plainer_inputs(case):
    if case.guard:
        yield replace(case, guard=None)
    if case.forced:
        yield replace(case, forced=0)
    for at, spec in enumerate(case.inputs):
        aliases = " ".join(other.alias or "" for other in case.inputs)
        if spec.name != case.fenced and spec.name not in re.findall(r"\w+", aliases):
            yield replace(case, inputs=_spliced(case.inputs, at))
        for plainer in replace(spec, layout="C"), replace(spec, values="small"):
            if plainer != spec:
                yield replace(case, inputs=_spliced(case.inputs, at, plainer))


def _smaller_sizes(case):
    for at, sizes in enumerate(case.sizes):
        for name, size in sizes.items():
            for smaller in (k for k in (2, 5, 9, 17, 33, 65) if k < size):
                yield replace(case, sizes=_spliced(case.sizes, at, sizes | {name: smaller}))


_STEPS = (
    _fewer_calls,
    _earlier_results,
    _fewer_results,
    _fewer_statements,
    _operands_for_expressions,
    _inputs_for_expressions,
    _plainer_inputs,
    _smaller_sizes,
)
