"""Stages that `infer_bounds` lets share tiles give the same result tile by tile, in any order."""

import itertools
import random

import numpy as np

from lower.schedule.tiles.halos import Refusal, Stage, infer_bounds
from tests.support.indices import every_point, value
from tracer.ir import index, ops
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Func, Sym, apply, read
from tracer.ir.program import Definition, Range, Realize
from tracer.ir.rewrite import reads_in

N, LENGTH = Sym("n"), 4
AXES = index.AXES[:2]
POINTS = every_point({N: [LENGTH], **dict.fromkeys(AXES, range(LENGTH))})
FLOAT = np.dtype(float)
OUTER, PRIVATE = ([Func(name, FLOAT, (N, N), (N, index.ONE)) for name in s] for s in ("ab", "stu"))


def random_stages(rng):
    def subscripts(share):
        at = [index.add(axis, rng.choice([1, -1, 2]) * (rng.random() < share)) for axis in AXES]
        odd = [at[::-1], [index.ZERO, at[1]], [index.sub(N, at[0]), at[1]], [N, at[1]]]
        return tuple(rng.choice(odd) if rng.random() < share / 5 else at)

    stages, defined = [], list(OUTER)
    for last in [False] * rng.randint(1, 3) + [True]:
        func = rng.choice(OUTER if last else OUTER + PRIVATE * 3)
        sources = [f for f in defined if f is not func]  # a Stage's own overlap is settled earlier
        reads = [read(f, subscripts(0.4)) for f in (sources[-1], rng.choice(sources))]
        at = tuple(index.add(axis, rng.random() < 0.15) for axis in AXES)
        definition = Definition(func, at, apply(ops.OPS["add"], reads, FLOAT))
        stages.append(Stage(Realize(tuple(Range(axis, N) for axis in AXES), (definition,))))
        defined.append(func)
    return stages


def steps_of(stage):
    """For each point: the element that is written, and then those that are read."""
    d = stage.definition
    accesses = [(d.func, d.index), *((r.func, r.args) for r in reads_in([d.value]))]
    columns = [
        zip(itertools.repeat(f), *(value(e, POINTS).tolist() for e in at)) for f, at in accesses
    ]
    return list(zip(*columns, strict=True))


def run(stage, steps, memory):
    """An element's value is a hash of all that went into it."""
    for written, *sources in steps:
        memory[written] = hash((stage, *(memory.get(e, e) for e in sources)))


def run_tile(steps, group, axis, start, memory):
    for stage in group.stages:
        low, high = axis.halos[stage]
        along = POINTS[axis.vars[stage]]
        own = list(
            itertools.compress(steps[stage], (start + low <= along) & (along <= start + high))
        )
        for func, *at in itertools.chain(*own):
            if func in group.local:
                dim, (first, last) = axis.windows[func]
                assert start + first <= at[dim] <= start + last
        run(stage, own, memory)
    return {element: held for element, held in memory.items() if element[0] not in group.local}


def visible(memory):
    return {element: held for element, held in memory.items() if element[0] in OUTER}


def test_tiles_compute_all_that_they_need_and_do_not_depend_on_each_other():
    with_halos = 0
    for seed in range(600):
        stages = random_stages(random.Random(seed))
        try:
            group = infer_bounds(stages, PRIVATE.__contains__, Aliases({}, frozenset()), Facts())
        except Refusal:
            continue
        steps, whole = {stage: steps_of(stage) for stage in stages}, {}
        for stage in stages:
            run(stage, steps[stage], whole)
        for axis, direction in itertools.product(group.axes.values(), (1, -1)):
            memory = {}
            for start in range(LENGTH)[::direction]:
                memory = run_tile(steps, group, axis, start, memory)
            assert visible(memory) == visible(whole), seed
        with_halos += any(any(halo) for axis in group.axes.values() for halo in axis.halos.values())
    assert with_halos > 50
