import numpy as np
import pytest

from tests.support.compiled import Compiled, data
from tracer.ir import interpreter
from tracer.ir.program import Parallel
from tracer.ir.routines import table
from tracer.ir.routines.ufuncs import ONE_THREAD_TERMS
from tracer.traces import replay

pytestmark = pytest.mark.skipif(not ONE_THREAD_TERMS, reason="this BLAS keeps its products")


def layer(x, w):
    return np.tanh(x @ w)


def terms_of_calls(compiled, args, monkeypatch):
    terms, evaluate = [], table._evaluate

    def noting(routine, arguments):
        terms.append(arguments[0].size * arguments[1].shape[-1])
        evaluate(routine, arguments)

    monkeypatch.setattr(table, "_evaluate", noting)
    program = compiled.lowered.scheduled
    call = replay.bind(compiled.trace.guards, args, {})
    interpreter.run(program, call.inputs(program), call.parameters(program))
    return terms


def test_blocks_of_every_shape_give_the_product():
    shapes = [
        (201, 72, 57),
        (65, 512, 129),
        (9, 3000, 65),
        (3, 5, 7),
        (20_001, 9, 3),
        (2, 99, 3001),
    ]
    first, *others = [(data(m, k), data(k, n) / k) for m, k, n in shapes]
    Compiled(layer, *first).check(*others, by_norm=True)


def test_transposed_operands_and_views():
    def gradient(x, delta):
        return x[1:].T @ delta[:-1, 2:], delta @ x[:70, : delta.shape[1]].T

    x, delta = data(200, 90).astype(np.float32), data(200, 77).astype(np.float32)
    Compiled(gradient, x, delta).check(by_norm=True)


@pytest.mark.parametrize(("depth", "is_cut"), [(72, True), (500, True), (600, False)])
def test_each_block_stays_on_one_thread_unless_the_product_is_deep(depth, is_cut, monkeypatch):
    args = data(150, depth), data(depth, 130)
    terms = terms_of_calls(Compiled(layer, *args), args, monkeypatch)
    assert sum(terms) == 150 * depth * 130
    assert max(terms) <= ONE_THREAD_TERMS if is_cut else len(terms) == 1


def test_all_products_stay_whole_if_one_must(monkeypatch):
    def f(a, b, c):
        return a @ b @ c

    args = data(100, 600), data(600, 80), data(80, 100)
    assert len(terms_of_calls(Compiled(f, *args), args, monkeypatch)) == 2


def test_a_matrix_times_its_transpose_stays_whole_and_so_symmetric():
    compiled = Compiled(lambda x: x.T @ x, data(100, 131)).check(exact=True)
    assert not compiled.scheduled(Parallel)


def test_so_does_one_whose_transpose_is_another_argument():
    a = np.random.default_rng(0).normal(size=(131, 100))
    got = Compiled(lambda x, y: x @ y, a, a.T).run(a, a.T)
    assert (got == got.T).all()
