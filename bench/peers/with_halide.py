"""Halide, with schedules written by hand, compiled for the shapes and scalars at hand.

A port takes input parameters in place of arrays and returns its outputs. Halide lists the axes
innermost first, so `a[x, y]` is NumPy's `a[y, x]`. A bare float literal would be float32.
"""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import halide as hl
import numpy as np

from bench.contenders import Entry, Refused
from bench.peers.porting import Ports, with_globals
from bench.suite import Workload
from bench.workloads import fused

PORTS = port = Ports()
x, y, z, strip = (hl.Var(name) for name in ("x", "y", "z", "strip"))
LANES = 16
GUARD = hl.TailStrategy.GuardWithIf  # for sizes under a vector or a strip, and for updates
_INTERLEAVED = {"unsharp_mask"}  # its channels are all treated alike, so a row is one axis


class Output(NamedTuple):
    func: hl.Func
    into: Any  # the shapes and types of new arrays, one for each value of the Func
    argument: Any = None  # or else a function of the arguments, for the arrays to overwrite


def prepare(workload: Workload, args: tuple[Any, ...]) -> Entry:
    if workload.name not in PORTS:
        raise Refused("no port")
    arrays = [k for k, arg in enumerate(args) if isinstance(arg, np.ndarray)]
    view = _as_rows if workload.name in _INTERLEAVED else _row_major
    symbols = [_Input(view(arg)) if k in arrays else arg for k, arg in enumerate(args)]
    outputs = PORTS[workload.name](*symbols)
    pipeline = hl.Pipeline([output.func for output in outputs])
    run = pipeline.compile_to_callable([symbols[k] for k in arrays])

    def call(*args):
        new = [np.empty(*kind) for output in outputs for kind in output.into]
        old = [array for output in outputs if output.argument for array in output.argument(args)]
        run(*(view(args[k]) for k in arrays), *map(view, new), *old)
        return tuple(new) if len(new) > 1 else next(iter(new), None)

    return Entry(call, port=True)


def _as_rows(array):
    return array.reshape(len(array), -1)


def _row_major(array):
    """An array in Fortran order is passed as its transpose."""
    return array if array.flags.c_contiguous else array.T


class _Input(hl.ImageParam):
    """An array of a known shape."""

    def __init__(self, array):
        super().__init__(hl.Buffer(array).type(), array.ndim)
        self.shape = array.shape
        for axis, extent in enumerate(reversed(array.shape)):
            stride = math.prod(array.shape[array.ndim - axis :])
            self.dim(axis).set_bounds(0, extent).set_stride(stride)


def _func(variables, value):
    func = hl.Func()
    func[variables] = value
    return func


def _in_strips(func, outer=y, rows=16):
    return func.split(outer, strip, outer, rows, GUARD).parallel(strip).vectorize(x, LANES, GUARD)


def _row_reduction(combine, start, value, count):
    """`value(x)` combined over a row, in a vector of partial results."""
    across, r = hl.RDom([(0, count)]), hl.RVar("lane")
    total = _func(y, hl.f32(start))
    total[y] = combine(total[y], value(across.x))
    lanes = total.update().split(across.x, across.x, r, LANES).rfactor(r, x)
    lanes.compute_at(total, y).vectorize(x).update().vectorize(x)
    return total


@port
def multiply_add(a, b, c):
    return [Output(_in_strips(_func(x, a[x] * b[x] + c[x]), x, 1 << 16), [(a.shape, "f8")])]


@port
def equation_of_state(salt, temp, pres):
    exact = {name: hl.f64(v) for name, v in vars(fused).items() if isinstance(v, float)}
    density = with_globals(fused.equation_of_state, np=SimpleNamespace(sqrt=hl.sqrt), **exact)
    out = _func((x, y, z), density(salt[x, y, z], temp[x, y, z], pres[x, 0, 0]))
    return [Output(out.parallel(z).vectorize(x, 8), [(salt.shape, "f8")])]


@port
def gelu(a):
    v = a[x, y]
    inner = hl.f32(-2 * math.sqrt(2 / math.pi)) * (v + hl.f32(0.044715) * v * v * v)
    return [Output(_in_strips(_func((x, y), v / (1 + hl.exp(inner)))), [(a.shape, "f4")])]


@port
def softmax(logits, temperature):
    n = logits.shape[-1]
    top = _row_reduction(hl.max, -math.inf, lambda k: logits[k, y], n)
    e = _func((x, y), hl.exp((logits[x, y] - top[y]) * hl.f32(1 / temperature)))
    total = _row_reduction(lambda a, b: a + b, 0, lambda k: e[k, y], n)
    out = _in_strips(_func((x, y), e[x, y] * (1 / total[y])))
    for stage in (top, e.vectorize(x, LANES), total):
        stage.compute_at(out, y)
    return [Output(out, [(logits.shape, "f4")])]


@port
def layer_norm(a, gamma, beta, eps=1e-5):
    tokens, n = a.shape[1:]
    rows = _func((x, y), a[x, y % tokens, y / tokens])
    total = _row_reduction(lambda a, b: a + b, 0, lambda k: rows[k, y], n)
    centred = _func((x, y), rows[x, y] - total[y] / n)
    squares = _row_reduction(lambda a, b: a + b, 0, lambda k: centred[k, y] ** 2, n)
    row = y + tokens * z
    gain = 1 / hl.sqrt(squares[row] / n + hl.f32(eps))
    out = _func((x, y, z), gamma[x] * centred[x, row] * gain + beta[x])
    out.parallel(z).vectorize(x, LANES)
    for stage in (total, squares):
        stage.compute_at(out, y)
    return [Output(out, [(a.shape, "f4")])]


@port
def gray_gamma(img, gamma=2.2, gain=1.1):
    gray = sum(hl.f64(w / 255) * hl.f64(img[c, x, y]) for c, w in enumerate((0.299, 0.587, 0.114)))
    level = hl.f64(gain * 255) * hl.pow(gray, hl.f64(1 / gamma)) + 0.5
    out = _in_strips(_func((x, y), hl.u8(hl.clamp(level, 0, 255))))
    return [Output(out, [(img.shape[:2], "u1")])]


@port
def unsharp_mask(img, amount=1.5):
    def binomial(at):
        return (at(-2) + at(2) + 4 * (at(-1) + at(1)) + 6 * at(0)) / 16

    (h, w), step = img.shape, 3
    padded = hl.BoundaryConditions.repeat_edge(img)
    down = _func((x, y), binomial(lambda k: padded[x, y + k]))
    detail = img[x, y] - binomial(lambda k: down[x + step * k, y])
    inside = (x >= 2 * step) & (x < w - 2 * step) & (y >= 2) & (y < h - 2)
    sharp = img[x, y] + hl.select(inside, hl.f32(amount) * detail, 0)
    out = _in_strips(_func((x, y), hl.clamp(sharp, 0, 1)))
    down.compute_at(out, y).vectorize(x, LANES)
    return [Output(out, [((h, w // step, step), "f4")])]


@port
def edges_and_corners(img, k=0.05, rel_threshold=0.05):
    def box3(a):
        return _func((x, y), sum(a[x + i, y + j] for i in range(3) for j in range(3)) / 9)

    def sobel(at):
        return (at(2, 0) + 2 * at(2, 1) + at(2, 2)) - (at(0, 0) + 2 * at(0, 1) + at(0, 2))

    def largest(a, height, width):
        r = hl.RDom([(0, width), (0, height)])
        top, lane, part = _func((), hl.f64(-math.inf)), hl.RVar("lane"), hl.RVar("part")
        top[()] = hl.max(top[()], a[r.x, r.y])
        top.compute_root().update().split(r.x, r.x, lane, LANES).split(r.y, part, r.y, 64)
        partial = top.update().rfactor([(lane, x), (part, strip)]).compute_root()
        partial.update().vectorize(x).parallel(strip)
        return top[()]

    def stage(g):
        return sobel(lambda i, j: g[x + i, y + j]), sobel(lambda j, i: g[x + i, y + j])

    h, w = img.shape
    smooth = box3(img), box3(img)  # one for each consumer: cheaper to repeat than to store
    gx, gy = stage(smooth[0])
    strength = _in_strips(_func((x, y), hl.sqrt(gx * gx + gy * gy)).compute_root(), rows=64)
    gx, gy = stage(smooth[1])
    products = [_func((x, y), value) for value in (gx * gx, gy * gy, gx * gy)]
    sxx, syy, sxy = (box3(product)[x, y] for product in products)
    harris = _in_strips(_func((x, y), sxx * syy - sxy**2 - hl.f64(k) * (sxx + syy) ** 2), rows=64)
    for sliding, user in ((smooth[0], strength), *((f, harris) for f in (smooth[1], *products))):
        sliding.store_at(user, strip).compute_at(user, y).vectorize(x, 8, GUARD)

    edges = _in_strips(_func((x, y), strength[x, y] / largest(strength, h - 4, w - 4)))
    around = hl.max(*(harris[x + i, y + j] for i, j in ((1, 0), (1, 2), (0, 1), (2, 1))))
    least = hl.max(around, hl.f64(rel_threshold) * largest(harris, h - 6, w - 6))
    corners = _in_strips(_func((x, y), harris[x + 1, y + 1] > least))
    return [
        Output(edges, [((h - 4, w - 4), "f8")]),
        Output(harris, [((h - 6, w - 6), "f8")]),
        Output(corners, [((h - 8, w - 8), "?")]),
    ]


@port
def heat_step_3d(t, new, kappa, dt, dx, dy, dz):
    def at(i, j, k):
        return t[x + 1 + k, y + 1 + j, z + 1 + i]

    value = here = at(0, 0, 0)
    for (i, j, k), d in (((1, 0, 0), dx), ((0, 1, 0), dy), ((0, 0, 1), dz)):
        value = value + hl.f64(kappa * dt / d**2) * (at(i, j, k) - 2 * here + at(-i, -j, -k))
    out = _in_strips(_func((x, y, z), value), z, 8)
    return [Output(out, [], lambda args: [args[1][1:-1, 1:-1, 1:-1]])]


@port
def mixed_layout(a, b, weight):
    turned = _func((x, y), (b[y, x], weight[y, x]))
    other, w = turned[x, y][0], turned[x, y][1]
    out = _func((x, y), (a[x, y] + other) * w + 0.5 * (1 - w) * a[x, y])
    out.tile(x, y, z, strip, x, y, 8, 32, GUARD).vectorize(x).parallel(strip)
    turned.compute_at(out, z).reorder_storage(y, x).reorder(y, x).vectorize(y, 8, GUARD)
    return [Output(out, [(a.shape, "f8")])]


@port
def adam_step(param, grad, m, v, t, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
    (beta1, beta2), g = betas, grad[x, y]
    first = hl.f32(beta1) * m[x, y] + hl.f32(1 - beta1) * g
    second = hl.f32(beta2) * v[x, y] + hl.f32(1 - beta2) * g * g
    root = hl.sqrt(second * hl.f32(1 / (1 - beta2**t))) + hl.f32(eps)
    moved = param[x, y] - hl.f32(lr / (1 - beta1**t)) * first / root
    out = _in_strips(_func((x, y), (moved, first, second)))
    return [Output(out, [], lambda args: [args[0], args[2], args[3]])]
