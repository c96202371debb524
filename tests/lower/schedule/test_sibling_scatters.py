import numpy as np

from tests.support.compiled import Compiled, data
from tracer.ir.program import Realize


def test_scatters_with_one_index_share_a_pass():
    def f(labels, points):
        x, y = (np.bincount(labels, column) for column in points.T)
        return x, y, np.bincount(labels, x[labels])

    labels = (data(300) * 8).astype(int)
    compiled = Compiled(f, labels, data(300, 2)).check(exact=True)
    nests = (s for s in compiled.scheduled(Realize) if s.domain and s.definitions[0].in_order)
    assert [len(s.definitions) for s in nests] == [2, 1]
