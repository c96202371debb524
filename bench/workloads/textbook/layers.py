"""Neural-network layers."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .sizes import size


def train_mlp_adam(params, X, y, epochs, batch_size=16, lr=1e-2, betas=(0.9, 0.999)):
    m = {k: np.zeros_like(v) for k, v in params.items()}
    v = {k: np.zeros_like(v) for k, v in params.items()}
    depth = len(params) // 2
    losses, t = [], 0
    for epoch in range(epochs):
        total = 0.0
        for start in range(0, len(X), batch_size):
            xb, yb = X[start : start + batch_size], y[start : start + batch_size]
            acts = [xb]
            for layer in range(1, depth + 1):
                z = acts[-1] @ params[f"W{layer}"] + params["b" + str(layer)]
                acts.append(z * (z > 0) if layer < depth else z)
            probs = np.exp(acts[-1] - acts[-1].max(1, keepdims=True))
            probs /= probs.sum(1, keepdims=True)
            total -= np.log(probs[range(len(yb)), yb]).sum()
            delta = probs
            delta[np.arange(len(yb)), yb] -= 1
            delta /= len(yb)
            grads = {}
            for layer in range(depth, 0, -1):
                grads["W%d" % layer] = acts[layer - 1].T @ delta
                grads["b%d" % layer] = delta.sum(0)
                delta = delta @ params[f"W{layer}"].T
                delta[acts[layer - 1] <= 0] = 0
            t += 1
            for k in params:
                m[k] = betas[0] * m[k] + (1 - betas[0]) * grads[k]
                v[k] = betas[1] * v[k] + (1 - betas[1]) * np.square(grads[k])
                params[k] -= lr * (m[k] / (1 - betas[0] ** t)) / (np.sqrt(v[k] / (1 - betas[1] ** t)) + 1e-8)
        losses.append(total / len(X))
    return np.array(losses)


def train_mlp_adam_inputs(scale):
    n = size(2000, scale, 1, 40)
    rng = np.random.default_rng(1)
    params = {}
    for i, (a, b) in enumerate([(10, 24), (24, 12), (12, 3)], 1):
        params[f"W{i}"], params[f"b{i}"] = rng.normal(size=(a, b)) / np.sqrt(a), np.zeros(b)
    return params, rng.normal(size=(n, 10)), rng.integers(0, 3, n), 5


def conv_backward(dout, x, w, conv_param):
    stride, pad = conv_param["stride"], conv_param.get("pad", 0)
    F, C, HH, WW = w.shape
    N, _, H_out, W_out = dout.shape
    xp = np.pad(x, [(0,), (0,), (pad,), (pad,)], "constant")
    windows = sliding_window_view(xp, (HH, WW), axis=(2, 3))[:, :, ::stride, ::stride]
    dw = np.tensordot(dout, windows, axes=([0, 2, 3], [0, 2, 3]))
    db = dout.sum(axis=(0, 2, 3))
    dxp = np.zeros_like(xp)
    for n, i, j in np.ndindex(N, H_out, W_out):
        top, left = i * stride, j * stride
        dxp[n, :, top : top + HH, left : left + WW] += np.sum(w * dout[n, :, i, j][:, None, None, None], axis=0)
    return dxp[..., pad:-pad, pad:-pad], dw, db


def conv_backward_inputs(scale):
    n = size(32, scale, 2, 3)
    rng = np.random.default_rng(2)
    shapes = (4, 8, n, n), (4, 3, 2 * n, 2 * n), (8, 3, 3, 3)
    return (*(rng.normal(size=s).astype(np.float32) for s in shapes), {"stride": 2, "pad": 1})


def _rms_norm(x, g):
    return g * x * (np.mean(x * x, -1, keepdims=True) + 1e-5) ** -0.5


def _rope(x, pos):
    half = x.shape[-1] // 2
    angle = pos / 10000 ** (np.arange(half) / half)
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([a * np.cos(angle) - b * np.sin(angle), a * np.sin(angle) + b * np.cos(angle)], -1)


def greedy_decode(embedding, blocks, token, n_tokens, n_heads):
    dim = embedding.shape[1]
    cache = np.zeros((len(blocks), 2, n_tokens, n_heads, dim // n_heads), embedding.dtype)
    out = []
    for pos in range(n_tokens):
        x = embedding[token]
        for block, (keys, values) in zip(blocks, cache):
            q, k, v = (_rms_norm(x, block["g"]) @ block["qkv"]).reshape(3, n_heads, -1)
            keys[pos], values[pos] = _rope(k, pos), v
            scores = np.einsum("hd,thd->ht", _rope(q, pos), keys[: pos + 1]) / math.sqrt(q.shape[-1])
            att = np.exp(scores - scores.max(-1)[:, None])
            att /= att.sum(-1)[:, None]
            x = x + np.einsum("ht,thd->hd", att, values[: pos + 1]).flatten() @ block["o"]
            gate, up = np.hsplit(_rms_norm(x, 1.0) @ block["up"], 2)
            x = x + (gate / (1 + np.exp(-gate)) * up) @ block["down"]
        token = int(np.argmax(embedding @ x))
        out.append(token)
    return out, x


def greedy_decode_inputs(scale):
    d = 8 * size(16, scale, 3, 2)
    rng = np.random.default_rng(3)

    def w(a, b):
        return rng.normal(size=(a, b)) / np.sqrt(a)

    blocks = [dict(g=np.ones(d), qkv=w(d, 3 * d), o=w(d, d), up=w(d, 4 * d), down=w(2 * d, d)) for _ in range(2)]
    return w(50, d), blocks, 7, size(100, scale, 3, 6), 4


def graph_attention(h, edges, W, a, slope=0.2):
    src, dst = edges.T
    n = h.shape[0]
    for Wl, al in zip(W, a):
        z = h.dot(Wl)
        e = np.c_[z[src], z[dst]] @ al
        e[e < 0] *= slope
        top = np.full(n, -np.inf)
        np.maximum.at(top, dst, e)
        e = np.exp(e - top[dst])
        e /= np.bincount(dst, weights=e, minlength=n)[dst]
        h = np.zeros_like(z)
        np.add.at(h, dst, e[:, None] * z[src])
        h = np.piecewise(h, [h < 0], [np.expm1, lambda t: t])
    return h / np.linalg.norm(h, axis=1, keepdims=True).clip(min=1e-12)


def graph_attention_inputs(scale):
    n = size(20000, scale, 1, 12)
    rng = np.random.default_rng(4)
    return rng.normal(size=(n, 16)), rng.integers(0, n, (6 * n, 2)), rng.normal(size=(2, 16, 16)) / 4, rng.normal(size=(2, 32))


WORKLOADS = [
    (train_mlp_adam, train_mlp_adam_inputs),
    (conv_backward, conv_backward_inputs),
    (greedy_decode, greedy_decode_inputs),
    (graph_attention, graph_attention_inputs),
]
