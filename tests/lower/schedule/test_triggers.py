"""A pass costs a program that it cannot change neither an import nor its statements' identity."""

import subprocess
import sys

import numpy as np

from lower import pipeline
from lower.context import Context
from tests.support.machines import HOST
from tracer.python import trace
from tracer.traces.trace import History

LOWER_A_SUM = """
import sys
from lower import pipeline
from lower.target import Target
from tracer.ir import index
from tracer.ir.expr import INDEX, Sym, read
from tracer.ir.program import Definition, Exit, Program, Range, Realize

n, i = Sym("n"), index.AXES[0]
x = index.dense_func("x", INDEX, [n])
nest = Realize((Range(i, n),), (Definition(x, (i,), index.add(read(x, [i]), i)),))
pipeline.lower(Program((x,), (n,), (nest, Exit(0))), Target("x86_64-linux", "haswell", "+avx2"))
print(*sys.modules)
"""


def test_one_plain_nest_imports_no_pass_about_loops():
    modules = subprocess.check_output([sys.executable, "-c", LOWER_A_SUM], text=True).split()
    assert "lower.schedule.tiles.group_and_tile" in modules
    assert [name for name in modules if name.startswith("lower.schedule.loops.")] == []


def test_fusion_that_finds_nothing_gives_back_the_same_program():
    def relax(u, steps):
        for _ in range(steps):
            u[1:-1] = np.where(u[1:-1] > 0, u[2:] + u[:-2], 1) / u.max()

    program = trace(relax, (np.ones(100), 50), {}, History()).program
    context = Context(pipeline.CPU, HOST)
    for run in pipeline.FUSION * 2:
        program = run(program, context)
    assert all(run(program, context) is program for run in pipeline.FUSION)
