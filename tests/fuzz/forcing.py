"""Lowering with choices that the compiler would not make for such small programs."""

import random
from dataclasses import replace

from lower import pipeline
from lower.context import Options
from lower.layout.register import lanes_along
from lower.layout.tensors import Nest
from tests.emit.machines import HOST, TARGETS
from tracer.ir import index
from tracer.ir.facts import Facts
from tracer.ir.program import Parallel
from tracer.ir.walk import map_blocks

_MUCH_WORK = index.of(2**40)


def lower(program, seed, tile_scale=1):
    """The lowered program and its target. A seed of 0 forces nothing."""
    if not seed:
        return pipeline.lower(program, HOST, Options(verify=True)), HOST
    rng = random.Random(seed)
    target = rng.choice([HOST, *TARGETS.values()])
    tile = rng.choice([None, 1, 2, 3, 4, 7, 8, 16])
    options = Options(
        tile=tile and tile * tile_scale,
        pin=rng.choice([None, None, lambda statement: _random_layout(statement, rng)]),
        inline=rng.random() < 0.8,
        group=rng.random() < 0.9,
        verify=True,
    )
    lowered = pipeline.lower(program, target, options)
    loops = replace(lowered.loops, body=_threaded(lowered.loops.body))
    return replace(lowered, loops=loops), target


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
