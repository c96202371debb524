"""Both sides of a call of a region.

A region takes its inputs, then a value and a flag (True or None) for each that may be unbound.
Unless it is a tail, which just returns, it gives back a tuple of:

    the way in which it was left, if there are several
    the function's result, if that way is a return
    the certain outputs
    a value and a flag for each doubtful output
    something for the driver to keep alive
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from tracer.regions.divide import Region
from tracer.regions.scope import Scope
from tracer.syntax import surgery
from tracer.syntax.flow import JUMPS, Way
from tracer.syntax.names import mentions
from tracer.syntax.surgery import PREFIX, Block, assign, forget, item, load, located, store

SLOTS = PREFIX + "slots"
_KEPT = PREFIX + "kept"
_RESULT = PREFIX + "result"
_RETURNED = PREFIX + "returned"
_MOST_FLAGS = 3  # each one that a trace has to branch on doubles the exits


def slot(number: int) -> ast.expr:
    return item(load(SLOTS), number)


def _pair(name: str) -> tuple[str, str]:
    return f"{PREFIX}copy_{name}", f"{PREFIX}has_{name}"


def _probe(name: str) -> ast.stmt:
    """Set the pair of a name, whether it is bound or not."""
    value, flag = _pair(name)
    found: Block = [assign([value], load(name)), assign([flag], ast.Constant(True))]
    return ast.Try(found, [ast.ExceptHandler(None, None, forget((value, flag)))], [], [])


def parameters(region: Region) -> list[str]:
    return [*region.inputs, *(x for name in region.doubtful_inputs for x in (name, _pair(name)[1]))]


def call_site(region: Region) -> Block:
    """The statements with which a driver runs the region."""
    pairs = [x for name in region.doubtful_inputs for x in _pair(name)]
    call = surgery.call(slot(region.slot), *map(load, (*region.inputs, *pairs)))
    block: Block = [*map(_probe, region.doubtful_inputs)]
    if region.is_tail:
        block.append(ast.Return(call))
    elif not region.outputs:  # it always raises
        block.append(ast.Expr(call))
    elif len(region.outputs) == 1:
        block += _receive(region, min(region.outputs), call)
    else:
        *others, last = region.outputs
        choice = _receive(region, last, load(_RESULT))
        for way in reversed(others):
            test = ast.Compare(item(load(_RESULT), 0), [ast.Eq()], [ast.Constant(int(way))])
            choice = [ast.If(test, _receive(region, way, load(_RESULT)), choice)]
        block += [assign([_RESULT], call), *choice]
    return surgery.all_located(block, region)


def _receive(region: Region, way: Way, result: ast.expr) -> Block:
    outputs = region.outputs[way]
    names = [_RESULT] if len(region.outputs) > 1 else []  # overwritten, and so let go
    names += [_RETURNED] if way == Way.RETURN else []
    names += [*outputs.certain, *(x for name in outputs.doubtful for x in _pair(name))]
    names.append(f"{_KEPT}{region.slot}")
    block: Block = [ast.Assign([ast.Tuple([*map(store, names)], ast.Store())], result, lineno=0)]
    for name in outputs.doubtful:
        value, flag = _pair(name)
        block.append(ast.If(load(flag), [assign([name], load(value))], []))
    copies = (_pair(name)[0] for name in (*outputs.doubtful, *region.doubtful_inputs))
    jumps: dict[Way, Block] = {
        Way.BREAK: [ast.Break()],
        Way.CONTINUE: [ast.Continue()],
        Way.RETURN: [ast.Return(load(_RETURNED))],
    }
    return block + forget({*copies, *outputs.dead}) + jumps.get(way, [])


def traceable_body(region: Region, origins: dict[ast.AST, ast.AST]) -> Block:
    """The body of the region's function. `origins` gets the source of each copied statement."""
    doubtful = {name for outputs in region.outputs.values() for name in outputs.doubtful}
    body, flags = _with_flags(region.body, doubtful, origins)

    def leave(way: Way, start: list[ast.expr], known: dict[str, bool]) -> Block:
        names = region.outputs[way].doubtful
        unknown = sorted({flags[name] for name in names}.difference(known))
        if 0 < len(unknown) <= _MOST_FLAGS:  # so that each exit has values of one type
            yes, no = (leave(way, start, {**known, unknown[0]: x}) for x in (True, False))
            return [ast.If(load(unknown[0]), yes, no)]
        values = [*start, *map(load, region.outputs[way].certain)]
        for name in names:
            if (is_bound := known.get(flags[name])) is None:
                values += [ast.IfExp(load(flags[name]), load(name), ast.Constant(None))]
                values += [load(flags[name])]
            else:
                values += [load(name) if is_bound else ast.Constant(None), ast.Constant(is_bound)]
        return [ast.Return(ast.Tuple([*values, ast.Constant(None)], ast.Load()))]

    start = [assign([flag], ast.Constant(False)) for flag in sorted({*flags.values()})]
    body = _framed(region, body, lambda way, first: leave(way, first, {}), origins)
    return surgery.all_located([*start, *body], region)


def driver_body(region: Region, block: Block, scope: Scope) -> Block:
    """The body of a function that stands in for the region and runs `block` in Python.

    It hands back its locals too: a file or a buffer among them must last as long as it would have.
    """
    effect = scope.flow.of_block(region.body)
    bound = mentions(block).binds
    own = {name for name in bound if name.startswith(_KEPT)} | (bound & effect.binds & scope.locals)
    # Starting the others at None makes them safe to read, and nobody can tell.
    unsure = own & (effect.deletes | (effect.reads - set(region.inputs)))
    unsure.update(name for outputs in region.outputs.values() for name in outputs.doubtful)

    def leave(way: Way, start: list[ast.expr]) -> Block:
        outputs = region.outputs[way]
        names = (*outputs.certain, *(x for name in outputs.doubtful for x in _pair(name)))
        kept = [_pair(n)[0] if n in unsure else n for n in sorted(own.difference(outputs.certain))]
        values = [*start, *map(load, names), ast.Tuple([*map(load, kept)], ast.Load())]
        return [*map(_probe, sorted(unsure)), ast.Return(ast.Tuple(values, ast.Load()))]

    start = [] if region.is_tail else forget(own - unsure - set(region.inputs))
    return surgery.all_located(start + _framed(region, block, leave, {}), region)


def _framed(
    region: Region,
    body: Block,
    leave: Callable[[Way, list[ast.expr]], Block],
    origins: dict[ast.AST, ast.AST],
) -> Block:
    """Add the entry to a body, and turn each way out of it into a `return`."""

    def way_out(way: Way, result: ast.expr | None = None) -> Block:
        if way not in region.outputs:  # it cannot be reached
            return []
        start: list[ast.expr] = [ast.Constant(int(way))] if len(region.outputs) > 1 else []
        if way != Way.RETURN:
            return leave(way, start)
        named = assign([_RETURNED], result or ast.Constant(None))
        return [named, *leave(way, [*start, load(_RETURNED)])]

    def rewrite(block: Block, in_loop: bool) -> Block:
        result: Block = []
        for s in block:
            way = JUMPS.get(type(s))
            if way == Way.RETURN or (way and not in_loop):
                new = surgery.all_located(way_out(way, getattr(s, "value", None)), s)
            else:
                loop_body = s.body if isinstance(s, surgery.LOOPS) else None
                new = [surgery.map_blocks(s, lambda b: rewrite(b, in_loop or b is loop_body))]  # noqa: B023
            origins.update(dict.fromkeys(new, origins.get(s, s)))
            result += new
        return result

    entry: Block = []
    for name in region.doubtful_inputs:
        is_unbound = ast.Compare(load(_pair(name)[1]), [ast.Is()], [ast.Constant(None)])
        entry.append(ast.If(is_unbound, [ast.Delete([ast.Name(name, ast.Del())])], []))
    if region.is_tail:
        return entry + body
    return entry + rewrite(body, False) + surgery.all_located(way_out(Way.ON), region.body[-1])


def _with_flags(
    body: Block, names: set[str], origins: dict[ast.AST, ast.AST]
) -> tuple[Block, dict[str, str]]:
    """Set a flag wherever one of the names is bound. Names that are bound together share one."""
    marks: list[tuple[ast.Assign, set[str]]] = []

    def marked(block: Block, first: Iterable[ast.AST], in_try: bool) -> Block:
        result: Block = []
        bound = mentions(first).binds & names

        def mark() -> None:
            if bound:
                marks.append((assign([], ast.Constant(True)), set(bound)))
                result.append(located(marks[-1][0], block[0]))
                bound.clear()

        for s in block:
            if isinstance(s, surgery.COMPOUND):
                mark()
                own, header = getattr(s, "body", None), surgery.header_of(s)
                tries = in_try or isinstance(s, ast.Try)
                new = surgery.map_blocks(s, lambda b: marked(b, header if b is own else (), tries))  # noqa: B023
                origins[new] = s
                result.append(new)
            else:
                if type(s) in JUMPS or in_try:  # where any statement may jump
                    mark()
                bound.update(mentions([s]).binds & names)
                result.append(s)
        mark()
        return result

    if not names:
        return body, {}
    body = marked(body, (), False)
    flags, by_marks = {}, dict[tuple[bool, ...], str]()
    for name in sorted(names):
        where = tuple(name in bound for _, bound in marks)
        flags[name] = by_marks.setdefault(where, f"{PREFIX}bound_{name}")
    for statement, bound in marks:
        own = sorted({flags[name] for name in bound})
        statement.targets = [located(store(flag), statement) for flag in own]
    return body, flags
