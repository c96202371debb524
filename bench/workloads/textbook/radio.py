"""Signal processing on complex data."""

import cmath
import math

import numpy as np

from .sizes import size


def costas_loop(samples, alpha=0.132, beta=0.00932):
    phase = freq = 0
    out = np.zeros(len(samples), dtype=np.complex64)
    freq_log = []
    for i, sample in enumerate(samples):
        out[i] = sample * cmath.exp(-1j * phase)
        a = 1.0 if out[i].real > 0 else -1.0
        b = 1.0 if out[i].imag > 0 else -1.0
        error = a * np.imag(out[i]) - b * np.real(out[i])
        freq += beta * error
        freq_log.append(freq / math.tau)
        phase += freq + alpha * error
        while phase >= 2 * np.pi:
            phase -= 2 * np.pi
        while phase < 0:
            phase += 2 * np.pi
    return out, np.array(freq_log)


def costas_loop_inputs(scale):
    n = size(50000, scale, 1, 60)
    rng = np.random.default_rng(1)
    return (np.exp(1j * (np.pi / 4 + np.pi / 2 * rng.integers(0, 4, n) + 0.02 * np.arange(n))) + 0.05 * rng.normal(size=n),)


def burg_spectrum(x, order, nfreq):
    x = np.asarray(x) - x.mean()
    f, b = x[1:], x[:-1]
    a = np.ones(1, dtype=complex)
    power = np.vdot(x, x).real / x.size
    for _ in range(order):
        k = -2 * np.vdot(b, f) / (np.vdot(f, f) + np.vdot(b, b))
        a = np.append(a, 0)
        a = a + k * a[::-1].conj()
        f, b = (f + k * b)[1:], (b + k.conjugate() * f)[:-1]
        power *= 1 - abs(k) ** 2
    z = np.exp(-2j * np.pi * np.linspace(-0.5, 0.5, nfreq, endpoint=False))
    return a, 10 * np.log10(power / np.abs(np.polyval(np.flip(a), z)) ** 2)


def burg_spectrum_inputs(scale):
    n = size(200000, scale, 1, 50)
    rng = np.random.default_rng(2)
    return np.exp(0.7j * np.arange(n)) + rng.normal(size=2 * n).view(complex), 24, 64


def fm_receiver(iq, fs, offset, ntaps=31, decimation=4):
    t = np.arange(iq.size) / fs
    base = iq * np.exp(-1.0j * 2.0 * np.pi * offset * t)
    taps = np.sinc((np.arange(ntaps) - (ntaps - 1) / 2) / decimation) * np.hamming(ntaps)
    taps /= taps.sum()
    base = np.convolve(base, taps, mode="same")[::decimation]
    audio = np.diff(np.unwrap(np.angle(base)), prepend=0.0)
    decay = math.exp(-decimation / (fs * 75e-6))
    state = 0.0
    for n in range(audio.size):
        audio[n] = state = (1 - decay) * audio[n] + decay * state
    audio -= np.average(audio, weights=np.abs(base))
    crossings = np.flatnonzero(np.signbit(audio[1:]) ^ np.signbit(audio[:-1]))
    return audio / np.ptp(audio), len(crossings)


def fm_receiver_inputs(scale):
    t = np.arange(size(1000000, scale, 1, 200)) / 1e6
    return np.exp(2j * np.pi * 1e5 * t + 3j * np.sin(2 * np.pi * 9e3 * t)).astype(np.complex64), 1e6, 1e5


def matching_pursuit(D, y, sparsity):
    """Orthogonal matching pursuit."""
    residual = y.copy()
    support = []
    x = np.zeros(D.shape[1], dtype=y.dtype)
    while len(support) < sparsity and np.linalg.norm(residual) > 1e-8:
        correlation = np.abs(D.conj().T @ residual)
        correlation[support] = 0
        support.append(np.argmax(correlation))
        Ds = D[:, support]
        coef = np.linalg.solve(Ds.conj().T @ Ds, Ds.conj().T @ y)
        residual = y - Ds @ coef
    x[support] = coef
    return x, residual


def matching_pursuit_inputs(scale):
    n = size(500, scale, 3, 16)
    rng = np.random.default_rng(4)
    D = rng.normal(size=(n, 3 * n)) + 1j * rng.normal(size=(n, 3 * n))
    return D, D[:, ::7] @ rng.normal(size=len(range(0, 3 * n, 7))), max(4, n // 20)


WORKLOADS = [
    (costas_loop, costas_loop_inputs),
    (burg_spectrum, burg_spectrum_inputs),
    (fm_receiver, fm_receiver_inputs),
    (matching_pursuit, matching_pursuit_inputs),
]
