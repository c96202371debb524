"""Lowering with choices that the compiler would not make for such small programs.

A seed decides them; 0 forces nothing.
"""

import random
from dataclasses import replace

from lower import pipeline
from lower.context import OUTLINE_FROM, Context, Options
from lower.layout.register import lanes_along
from lower.layout.tensors import Nest
from tests.support.machines import HOST, TARGETS
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.program import Parallel
from tracer.ir.verifier import verify
from tracer.ir.walk import map_blocks

_MUCH_WORK = index.of(2**40)


def schedule(program, seed, tile_scale):
    """The program after all passes that the interpreter can follow. Each pass is verified."""
    target, options = _choices(seed, tile_scale)
    context = Context(pipeline.CPU, target, options)
    for run in pipeline.PASSES:
        before, program = program, run(program, context)
        if program is not before:
            verify(program)
    return program


def lower(program, seed):
    """The program's loops and their target."""
    target, options = _choices(seed)
    loops = pipeline.lower(program, target, options).loops
    return replace(loops, body=_threaded(loops.body)) if seed else loops, target


def _choices(seed, tile_scale=1):
    if not seed:
        return HOST, Options(outline_from=OUTLINE_FROM)
    rng = random.Random(seed)
    target, tile = rng.choice([HOST, *TARGETS.values()]), rng.choice([None, 1, 2, 3, 4, 7, 8, 16])
    options = Options(
        tile=tile and tile * tile_scale,
        pin=rng.choice([None, None, lambda statement: _random_layout(statement, rng)]),
        inline=rng.random() < 0.8,
        group=rng.random() < 0.9,
        large_bytes=rng.choice([Options().large_bytes, 0, 3000]),
        outline_from=rng.choice([OUTLINE_FROM, 0]),
    )
    return replace(target, l3_bytes=min(target.l3_bytes, options.large_bytes + 1)), options


def _random_layout(statement, rng):
    nest = Nest(statement, Facts())
    if not nest.spreadable or rng.random() < 0.3:
        return None
    axis, lanes = nest.axes.index(rng.choice(nest.spreadable)), rng.choice([1, 2, 4, 8, 16])
    shape = [1] * len(nest.axes)
    shape[axis] = lanes
    shape[nest.axes.index(rng.choice(nest.spreadable))] *= rng.choice([1, 1, 2, 3])
    return lanes_along(axis, lanes, tuple(shape))


def _threaded(block):
    """The runtime shares out only loops with enough work."""
    heavy = (replace(s, work=_MUCH_WORK) if isinstance(s, Parallel) else s for s in block)
    return tuple(map_blocks(s, _threaded) for s in heavy)
