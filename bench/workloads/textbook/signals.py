"""Neural-network layers, and signal processing on complex data."""

import numpy as np

from .sizes import size


def _conv2d(x, weights):
    K = weights.shape[0]
    N, H_out, W_out = x.shape[0], x.shape[1] - K + 1, x.shape[2] - K + 1
    out = np.empty((N, H_out, W_out, weights.shape[3]), dtype=np.float32)
    for i in range(H_out):
        for j in range(W_out):
            out[:, i, j, :] = np.sum(
                x[:, i : i + K, j : j + K, :, np.newaxis] * weights[np.newaxis, :, :, :],
                axis=(1, 2, 3),
            )
    return out


def _maxpool2d(x):
    out = np.empty([x.shape[0], x.shape[1] // 2, x.shape[2] // 2, x.shape[3]], dtype=x.dtype)
    for i in range(x.shape[1] // 2):
        for j in range(x.shape[2] // 2):
            out[:, i, j, :] = np.max(x[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2, :], axis=(1, 2))
    return out


def _batchnorm(x, eps=1e-5):
    mean = np.mean(x, axis=(0, 1, 2), keepdims=True)
    return (x - mean) / np.sqrt(x.var(axis=(0, 1, 2), keepdims=True) + eps)


def lenet(images, params):
    x = images
    for layer in ("conv1", "conv2"):
        x = _conv2d(x, params[layer + "_w"]) + params[f"{layer}_b"]
        x = _maxpool2d(np.maximum(_batchnorm(x), 0))
    x = np.reshape(x, (len(x), -1))
    return x @ params["fc_w"] + params["fc_b"]


def lenet_inputs(scale):
    rng = np.random.default_rng(30)
    shapes = {
        "conv1_w": (5, 5, 1, 6), "conv1_b": 6, "conv2_w": (5, 5, 6, 16), "conv2_b": 16,
        "fc_w": (256, 10), "fc_b": 10,
    }
    params = {name: rng.standard_normal(s, dtype=np.float32) for name, s in shapes.items()}
    return rng.random((size(32, scale, 1, 2), 28, 28, 1), dtype=np.float32), params


def _softmax(x, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def attention_block(x, w_qkv, w_out, n_head):
    """Causal multi-head self-attention with a layer norm and a residual connection."""
    *batch, T, C = x.shape
    h = (x - x.mean(-1, keepdims=True)) / (x.std(-1, keepdims=True) + 1e-5)
    q, k, v = (
        part.reshape(*batch, T, n_head, C // n_head).swapaxes(-2, -3)
        for part in np.split(h @ w_qkv, 3, axis=-1)
    )
    mask = (1 - np.tri(T, dtype=x.dtype)) * -1e10
    att = _softmax(np.einsum("...qd,...kd->...qk", q, k) * q.shape[-1] ** -0.5 + mask)
    y = np.matmul(att, v).transpose(0, 2, 1, 3).reshape(x.shape) @ w_out
    return x + 0.5 * y * (1 + np.tanh(0.7978845608 * (y + 0.044715 * y**3)))


def attention_block_inputs(scale):
    rng = np.random.default_rng(31)
    x = rng.standard_normal((6, size(200, scale, 2), 64), dtype=np.float32)
    w_qkv, w_out = (rng.standard_normal((64, n), dtype=np.float32) / 8 for n in (192, 64))
    return x, w_qkv, w_out, 4


def lstm(xs, Wx, Wh, b, h0=None):
    sigmoid = lambda z: 1.0 / (1.0 + np.exp(-z))  # noqa: E731
    _, N, _ = xs.shape
    H = Wh.shape[0]
    h = np.zeros((N, H)) if h0 is None else h0
    c = np.zeros_like(h)
    outputs = []
    for x_t in xs:
        gates = x_t.dot(Wx) + h.dot(Wh) + b
        i, f, o, g = np.hsplit(gates, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.stack(outputs), (h, c)


def lstm_inputs(scale):
    rng = np.random.default_rng(32)
    xs = rng.normal(size=(size(600, scale), 8, 20))
    return xs, rng.normal(0, 0.2, (20, 128)), rng.normal(0, 0.2, (32, 128)), rng.normal(size=128)


def stockham_fft(N, R, K, x, y):
    i_coord, j_coord = np.mgrid[0:R, 0:R]
    dft_mat = np.exp(-2.0j * np.pi * i_coord * j_coord / R)
    y[:] = x[:]
    ii_coord, jj_coord = np.mgrid[0:R, 0 : R**K]
    for i in range(K):
        yv = np.reshape(y, (R**i, R, R ** (K - i - 1)))
        tmp_perm = np.transpose(yv, axes=(1, 0, 2))
        D = np.empty((R, R**i, R ** (K - i - 1)), dtype=np.complex128)
        tmp = np.exp(-2.0j * np.pi * ii_coord[:, : R**i] * jj_coord[:, : R**i] / R ** (i + 1))
        D[:] = np.repeat(np.reshape(tmp, (R, R**i, 1)), R ** (K - i - 1), axis=2)
        tmp_twid = np.reshape(tmp_perm, (N,)) * np.reshape(D, (N,))
        y[:] = np.reshape(dft_mat @ np.reshape(tmp_twid, (R, R ** (K - 1))), (N,))


def stockham_fft_inputs(scale):
    rng = np.random.default_rng(33)
    K = max(3, round(17 + np.log2(scale)))
    x = rng.normal(size=2**K) + 1j * rng.normal(size=2**K)
    return 2**K, 2, K, x, np.zeros_like(x)


def lms_equaliser(received, desired, ntaps=16, mu=0.05):
    """Normalised complex LMS filter, after a one-pole DC blocker."""
    x = np.zeros_like(received)
    state = 0j
    for n, sample in enumerate(received):
        state = 0.995 * state + 0.005 * sample
        x[n] = sample - state
    w = np.zeros(ntaps, dtype=complex)
    err = np.zeros(len(x), dtype=complex)
    for n in range(ntaps, len(x)):
        window = x[n : n - ntaps : -1]
        err[n] = desired[n] - np.vdot(w, window)
        w += mu * err[n].conjugate() * window / (1e-6 + np.real(window.conj() @ window))
    return w, 10 * np.log10(np.mean(abs(err) ** 2))


def lms_equaliser_inputs(scale):
    rng = np.random.default_rng(34)
    symbols = np.exp(0.5j * np.pi * rng.integers(0, 4, size(6000, scale, 1, 40)))
    return np.convolve(symbols, [1, 0.4j, -0.2])[:-2], symbols


def contour_integral(Ham, int_pts, Y):
    NR, NM = Y.shape
    slabs = Ham.shape[0] - 1
    P0 = np.zeros((NR, NM), dtype=np.complex128)
    P1 = np.zeros((NR, NM), dtype=np.complex128)
    for z in int_pts:
        Tz = np.zeros((NR, NR), dtype=np.complex128)
        for n in range(slabs + 1):
            zz = np.power(z, slabs / 2 - n)
            Tz += zz * Ham[n]
        X = np.linalg.inv(Tz) if NR == NM else np.linalg.solve(Tz, Y)
        if abs(z) < 1.0:
            X = -X
        P0 += X
        P1 += z * X
    return P0, P1


def contour_integral_inputs(scale):
    rng = np.random.default_rng(35)

    def noise(*shape):
        return rng.normal(size=shape) + 1j * rng.normal(size=shape)

    return noise(3, 40, 40), noise(size(250, scale)), noise(40, 20)


def beamformer(snapshots, positions, freqs, angles, c=343.0):
    """Wide-band delay-and-sum power over a scan of angles; also the strongest direction."""
    power = np.zeros(angles.shape)
    delays = np.multiply.outer(np.sin(np.deg2rad(angles)), positions) / c
    taper = np.hamming(positions.size)
    for f, X in zip(freqs, snapshots):
        cov = X @ X.conj().T / X.shape[1]
        cov /= np.trace(cov).real
        steer = taper * np.exp(-2j * np.pi * f * delays)
        power += np.einsum("am,mn,an->a", steer.conj(), cov, steer).real
    db = 10 * np.log10(power / power.max())
    return {"spectrum": db.clip(min=-60), "bearing": angles[np.argmax(db)]}


def beamformer_inputs(scale):
    rng = np.random.default_rng(36)
    nf = size(50, scale, 1, 2)
    X = rng.normal(size=(nf, 16, 64)) + 1j * rng.normal(size=(nf, 16, 64))
    return X, 0.04 * np.arange(16), np.linspace(500, 3000, nf), np.linspace(-80, 80, 361)


WORKLOADS = [
    (lenet, lenet_inputs),
    (attention_block, attention_block_inputs),
    (lstm, lstm_inputs),
    (stockham_fft, stockham_fft_inputs),
    (lms_equaliser, lms_equaliser_inputs),
    (contour_integral, contour_integral_inputs),
    (beamformer, beamformer_inputs),
]
