"""numexpr, for the workloads that are mostly elementwise. Reductions are left to NumPy."""

# ruff: noqa: F841, RUF059  (an expression reads its variables from the calling frame)

import math
from typing import Any

import numexpr
import numpy as np
from numexpr import evaluate, expressions

from bench.contenders import Entry, Refused
from bench.peers.porting import Ports, with_globals
from bench.suite import Workload
from bench.workloads import fused

PORTS = port = Ports()
f32 = np.float32  # a literal would make the expression float64


def prepare(workload: Workload, args: tuple[Any, ...]) -> Entry:
    if workload.name not in PORTS:
        raise Refused("no port")
    return Entry(PORTS[workload.name], port=True)


@port
def multiply_add(a, b, c):
    return evaluate("a * b + c")


def _norm_cdf(x):
    t = evaluate("1 / (1 + 0.2316419 * abs(x))")
    evaluate(
        "exp(-x * x / 2) * 0.3989422804014327 * t * (0.319381530 + t * (-0.356563782"
        " + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))",
        out=t,
    )
    return evaluate("where(x >= 0, 1 - t, t)", out=t)


@port
def black_scholes(s, k, t, r, sigma, q=0.0):
    d1 = evaluate("(log(s / k) + (r - q + 0.5 * sigma**2) * t) / (sigma * sqrt(t))")
    n1, n2 = _norm_cdf(d1), _norm_cdf(evaluate("d1 - sigma * sqrt(t)"))
    carry, owed = evaluate("exp(-q * t)"), evaluate("k * exp(-r * t)")
    call = evaluate("s * carry * n1 - owed * n2")
    return call, evaluate("call + owed - s * carry"), evaluate("carry * n1")


@port
def haversine_matrix(stations, events):
    (lat1, lon1), (lat2, lon2) = np.radians(stations).T[..., None], np.radians(events).T.copy()
    cos1, cos2, diameter = np.cos(lat1), np.cos(lat2), 2 * fused.EARTH_RADIUS_KM
    a = evaluate("sin((lat2 - lat1) / 2)**2 + cos1 * cos2 * sin((lon2 - lon1) / 2)**2")
    return evaluate("diameter * arctan2(sqrt(a), sqrt(1 - a))", out=a)


class _Symbolic:
    sqrt = staticmethod(expressions.functions["sqrt"])


def _density():
    """The workload's own code, run on numexpr's symbols, gives its one long expression."""
    symbols = [expressions.VariableNode(name, "double") for name in ("a", "b", "c")]
    expressions._context.set_new_context({"optimization": "aggressive", "truediv": True})
    return numexpr.NumExpr(with_globals(fused.equation_of_state, np=_Symbolic)(*symbols))


PORTS["equation_of_state"] = _density()


@port
def gelu(x):
    one, a, b = f32(1), f32(-2 * math.sqrt(2 / math.pi)), f32(0.044715)
    return evaluate("x / (one + exp(a * (x + b * x**3)))")


@port
def softmax(logits, temperature):
    top, gain = logits.max(axis=-1, keepdims=True), f32(1 / temperature)
    e = evaluate("exp((logits - top) * gain)")
    total = e.sum(axis=-1, keepdims=True)
    return evaluate("e / total", out=e)


@port
def layer_norm(x, gamma, beta, eps=1e-5):
    mean = x.mean(axis=-1, keepdims=True)
    squares = evaluate("(x - mean)**2")
    gain = 1 / np.sqrt(squares.mean(axis=-1, keepdims=True) + eps)
    return evaluate("gamma * (x - mean) * gain + beta", out=squares)


@port
def gray_gamma(img, gamma=2.2, gain=1.1):
    r, g, b = np.moveaxis(img, -1, 0)
    out = evaluate("gain * 255 * ((0.299 * r + 0.587 * g + 0.114 * b) / 255)**(1 / gamma) + 0.5")
    return out.clip(0, 255, out=out).astype(np.uint8)


def _binomial(a, b, c, d, e):
    sixteenth = f32(1 / 16)
    return evaluate("(a + e + 4 * (b + d) + 6 * c) * sixteenth")


@port
def unsharp_mask(img, amount=1.5):
    across = _binomial(*(img[:, k : k - 4 or None] for k in range(5)))
    blur = _binomial(*(across[k : k - 4 or None] for k in range(5)))
    out, inner, amount = img.copy(), img[2:-2, 2:-2], f32(amount)
    evaluate("inner + amount * (inner - blur)", out=out[2:-2, 2:-2])
    return out.clip(0, 1, out=out)


@port
def heat_step_3d(t, new, kappa, dt, dx, dy, dz):
    cx, cy, cz = kappa * dt / dx**2, kappa * dt / dy**2, kappa * dt / dz**2
    i = slice(1, -1)
    here, x0, x1 = t[i, i, i], t[:-2, i, i], t[2:, i, i]
    y0, y1, z0, z1 = t[i, :-2, i], t[i, 2:, i], t[i, i, :-2], t[i, i, 2:]
    stay = 1 - 2 * (cx + cy + cz)
    evaluate("stay * here + cx * (x0 + x1) + cy * (y0 + y1) + cz * (z0 + z1)", out=new[i, i, i])


@port
def mixed_layout(a, b, weight):
    turned = b.T
    return evaluate("(a + turned) * weight + 0.5 * (1 - weight) * a")


@port
def adam_step(param, grad, m, v, t, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
    (b1, b2), (rest1, rest2) = f32(betas), f32(1 - np.array(betas))
    step, gain, eps = f32(lr / (1 - betas[0] ** t)), f32(1 / (1 - betas[1] ** t)), f32(eps)
    evaluate("b1 * m + rest1 * grad", out=m)
    evaluate("b2 * v + rest2 * grad**2", out=v)
    evaluate("param - step * m / (sqrt(v * gain) + eps)", out=param)
