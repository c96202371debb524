"""Funcs by hand, and pins, on the GPU."""

import numpy as np
import pytest

from accel import Func, Input, Param, kernel, local, spatial
from tests.support.func_runs import assert_identical, noise, x, y
from tests.support.pipelines import BLUR_SCHEDULES, blur, equalisation, product


def test_parameters_and_shapes_change_without_a_new_cubin(gpu, cache_dir):
    a, gain, f = Input(noise(40, 50).T), Param(np.float32(2)), Func()
    f[x, y] = a[x, y] * gain
    assert_identical(f.realize(50, 40, target="cuda"), a.array * 2)
    gain.value = 4
    assert_identical(f.realize(46, 36, target="cuda"), a.array[:46, :36] * 4)
    assert f._compiler.compiles == 1


@pytest.mark.parametrize("name", ["automatic", "tiles"])
def test_blur(gpu, name):
    rows, out, want = blur((19, 37))
    BLUR_SCHEDULES[name](rows, out)
    assert_identical(out.realize(want.shape, target="cuda"), want)


@pytest.mark.parametrize("pipeline", [equalisation, lambda: product()[::2]])
def test_reductions(gpu, pipeline):
    out, want = pipeline()
    assert_identical(out.realize(want.shape, target="cuda"), want)


def doubled(a):
    return a * 2


def test_a_pinned_layout_deals_out_the_threads(gpu):
    schedule = {"result": {"layout": local(2, 1) * spatial(2, 32), "tile": (8, 32)}}
    k, a = kernel(doubled, device="cuda", strict=True, schedule=schedule), noise(21, 45)
    assert_identical(k(a), a * 2)
    (plan,) = k.explain(a)._plans
    assert [launch.threads for launch in plan.for_gpu.kernels] == [64]
