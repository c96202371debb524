"""The program that every task of a pass runs, whatever the place and the size of its chunk.

It evaluates the stages at the positions that they have in the whole arrays, so borders, positions
and extents mean what they meant. Only the storage is the task's own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from accel.dask.cuts import CutStage
from accel.dask.passes import Halos, Pass, Window
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Read, Sym, all_of, choose, const, read
from tracer.ir.index import AXES, ZERO
from tracer.ir.program import Allocate, Block, Definition, Exit, Program, Quiet, Range, Realize
from tracer.ir.rewrite import postorder, rebuild, substituter
from tracer.ir.walk import exprs_of, map_operands, statements_in


def task_program(sweep: Pass, parameters: tuple[Sym, ...]) -> tuple[Program, list[Sym]]:
    """The program, and those of the call's parameters that it starts with.

    Then come the start and length of the chunk along each axis of the grid, and for each window
    the start and length of each cut dimension, and the strides of all before the last of those.
    """
    writer = _Writer(sweep)
    body = [s for cut, halos in sweep.stages.items() for s in writer.statements(cut, halos)]
    body.append(Exit(0, tuple(writer.storage[root.stage.func][0] for root in sweep.roots)))
    inputs = tuple(writer.storage[window][0] for window in sweep.windows)
    funcs = [func for func, _ in writer.storage.values()]
    exprs = [e for s in statements_in(tuple(body)) for e in exprs_of(s)]
    used = {sym for e in (*exprs, *(n for f in funcs for n in f.extents)) for sym in e.free}
    kept = [sym for sym in parameters if sym in used]
    requires = tuple(index.at_least(length, 1) for length in writer.lengths)
    return Program(inputs, (*kept, *writer.parameters), tuple(body), requires), kept


class _Writer:
    def __init__(self, sweep: Pass) -> None:
        self.parameters: list[Sym] = []
        self._sweep = sweep
        chunk = [self._place(f"chunk{k}") for k in range(len(sweep.grid))]
        self._starts, self.lengths = [start for start, _ in chunk], [length for _, length in chunk]
        # The task's own array, and the position of its first element in the whole one.
        self.storage: dict[Func | Window, tuple[Func, list[Expr]]] = {
            window: self._input(window) for window in sweep.windows
        }

    def _parameter(self, name: str) -> Sym:
        self.parameters.append(Sym(name))
        return self.parameters[-1]

    def _place(self, name: str) -> tuple[Sym, Sym]:
        return self._parameter(f"{name}_start"), self._parameter(f"{name}_length")

    def _input(self, window: Window) -> tuple[Func, list[Expr]]:
        whole = window.func
        origin, extents = [ZERO] * whole.ndim, list(whole.extents)
        for dim in window.bounds:
            origin[dim], extents[dim] = self._place(f"{whole.name}{dim}")
        outer = max(window.bounds, default=0)  # a chunk may be a slice of a larger array
        strides = [self._parameter(f"{whole.name}{dim}_stride") for dim in range(outer)]
        dense = index.dense_strides(extents[outer:])
        return Func(whole.name, whole.dtype, tuple(extents), (*strides, *dense)), origin

    def statements(self, cut: CutStage, halos: Halos) -> Block:
        stage = cut.stage
        origin, extents = dict.fromkeys(stage.domain, ZERO), dict(stage.domain)
        inside = []  # a halo may reach beyond the ends of the whole array
        for axis, (k, halo) in halos.items():
            origin[axis] = index.add(self._starts[k], halo.low)
            extents[axis] = index.add(self.lengths[k], halo.width)
            position = index.add(axis, origin[axis])
            if halo.low < 0:
                inside.append(index.at_least(position, 0))
            if self._sweep.grid[k][-1] + halo.high > cut.cuts[axis][-1]:
                inside.append(index.less(position, stage.domain[axis]))
        func = index.dense_func(
            stage.func.name, stage.func.dtype, [extents[a] for a in stage.point]
        )
        self.storage[stage.func] = func, [origin[axis] for axis in stage.point]

        relocate = self._relocator(cut)
        move = substituter({axis: index.add(axis, origin[axis]) for axis in halos})

        def local(e: Expr, otherwise: object) -> Expr:
            return choose(all_of(*inside), move(relocate(e)), const(otherwise, e.dtype))

        first = stage.reduction.start if stage.reduction else stage.value
        body = [_realize(extents, stage.point, Definition(func, stage.point, local(first, 0)))]
        if reduction := stage.reduction:
            update = Definition(func, stage.point, local(stage.value, 0), reduction.combine)
            update = replace(
                update, where=local(reduction.where, False), in_order=reduction.in_order
            )
            body.append(_realize(extents, tuple(stage.domain), update))
        block: Block = tuple(replace(s, line=stage.line) for s in body)
        return Allocate(func), *((Quiet(stage.quiet, block),) if stage.quiet else block)

    def _relocator(self, cut: CutStage) -> Callable[[Expr], Expr]:
        """A function that turns reads of whole arrays into reads of the task's own."""
        done: dict[Expr, Expr] = {}
        for e in postorder(cut.stage.exprs, lambda e: e.funcs):
            operands = [done.get(operand, operand) for operand in e.args]
            if isinstance(e, Read):
                own, origin = self.storage[self._sweep.reads.get((cut, e)) or e.func]
                done[e] = read(own, [*map(index.sub, operands, origin)])
            else:
                done[e] = rebuild(e, operands)
        return lambda e: done.get(e, e)


def _realize(extents: dict[Sym, Expr], axes: tuple[Sym, ...], d: Definition) -> Realize:
    """With its axes named in order, as the tracer would name them."""
    domain = tuple(Range(name, extents[axis]) for axis, name in zip(axes, AXES, strict=False))
    rename = substituter(dict(zip(axes, AXES, strict=False)))
    return map_operands(Realize(domain, (d,)), rename)
