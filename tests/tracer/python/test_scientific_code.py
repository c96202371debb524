"""Whole functions in the styles that people write them in."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from tests.support.walking import agrees

RNG = np.random.default_rng(5)
A = RNG.normal(size=(5, 5)) + 4 * np.eye(5)
V = RNG.normal(size=5)
CASES = []


def case(*args):
    def enter(function):
        CASES.append(pytest.param(function, args, id=function.__name__))
        return function

    return enter


@case(A, V)
def gauss_with_pivoting(a, b):
    n = len(b)
    m = np.hstack([a.astype(float), b.reshape(-1, 1)])
    sign = 1
    for k in range(n - 1):
        p = k + np.argmax(np.abs(m[k:, k]))
        if abs(m[p, k]) < 1e-14:
            raise ZeroDivisionError("singular at column %d" % k)  # noqa: UP031
        if p != k:
            m[[k, p]] = m[[p, k]]
            sign = -sign
        for i in range(k + 1, n):
            m[i, k:] -= m[i, k] / m[k, k] * m[k, k:]
    x = np.zeros(n)
    for i in reversed(range(n)):
        x[i] = (m[i, -1] - sum(m[i, j] * x[j] for j in range(i + 1, n))) / m[i, i]
    return x, sign


@case(A @ A.T)
def jacobi_rotations(a, tol=1e-3):
    a, n, sweeps = a.copy(), a.shape[0], 0
    while True:
        largest, where = 0, (0, 0)
        for i in range(n):
            for j in range(i + 1, n):
                if abs(a[i, j]) > largest:
                    largest, where = abs(a[i, j]), (i, j)
        if largest < tol:
            return np.diag(a).copy(), sweeps
        p, q = where
        theta = 0.5 * math.atan2(2 * a[p, q], a[q, q] - a[p, p])
        c, s = math.cos(theta), math.sin(theta)
        a[:, p], a[:, q] = c * a[:, p] - s * a[:, q], s * a[:, p] + c * a[:, q]
        a[p], a[q] = c * a[p] - s * a[q], s * a[p] + c * a[q]
        sweeps += 1


@case(RNG.normal(size=8) + 0j)
def radix_two_fft(x):
    n, x, j = len(x), x.copy(), 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit
        if i < j:
            x[i], x[j] = x[j], x[i]
    size = 2
    while size <= n:
        twiddle = np.exp(-2j * np.pi * np.arange(size // 2) / size)
        for start in range(0, n, size):
            even = x[start : start + size // 2].copy()
            odd = x[start + size // 2 : start + size] * twiddle
            x[start : start + size // 2] = even + odd
            x[start + size // 2 : start + size] = even - odd
        size *= 2
    return x


@case(lambda t, y: np.array([y[1], -y[0]]), (1.0, 0.0), 1.0)
def adaptive_heun(f, y0, end, tol=1e-2):
    t, h, y = 0, 0.5, np.array(y0)
    times, states = [0.0], [y]
    while t < end:
        h = min(h, end - t)
        k1 = f(t, y)
        k2 = f(t + h, y + h * k1)
        error = np.linalg.norm(k2 - k1) * h / 2
        if error <= tol:
            t += h
            y = y + h / 2 * (k1 + k2)
            times.append(t)
            states.append(y)
        h *= min(2, max(0.2, 0.9 * (tol / error) ** 0.5))
    return np.array(times), np.array(states)


@case(6, 5)
def mandelbrot(width, height, limit=12):
    image = np.zeros((height, width), np.uint8)
    for row in range(height):
        for column in range(width):
            c, z = complex(-2 + 3 * column / width, -1 + 2 * row / height), 0
            for k in range(limit):  # noqa: B007
                z = z * z + c
                if z.real**2 + z.imag**2 > 4:
                    break
            image[row, column] = k
    return image


@case(np.array([2, 3, 4, 5]), np.array([3.0, 4, 5, 8]), 7)
def knapsack(weights, values, capacity):
    table = np.zeros((len(weights) + 1, capacity + 1))
    for i, (weight, value) in enumerate(zip(weights, values, strict=True), start=1):
        for room in range(capacity + 1):
            take = table[i - 1, room - weight] + value if weight <= room else -math.inf
            table[i, room] = max(table[i - 1, room], take)
    chosen, room = [], capacity
    for i in range(len(weights), 0, -1):
        if table[i, room] != table[i - 1, room]:
            chosen.append(i - 1)
            room -= weights[i - 1]
    return table[-1, -1], chosen[::-1]


@case(RNG.random((4, 4)) > 0.5)
def neighbour_counts(grid):
    rows, columns = grid.shape
    out = np.zeros(grid.shape, int)
    for i in range(rows):
        for j in range(columns):
            for di, dj in [(-1, 0), (1, 0), (0, -1), (0, 1)]:
                if not (0 <= i + di < rows and 0 <= j + dj < columns):
                    continue
                out[i, j] += grid[i + di, j + dj]
    return out


class State(NamedTuple):
    position: np.ndarray
    velocity: np.ndarray
    time: float = 0

    def energy(self):
        return 0.5 * (self.position**2 + self.velocity**2).sum()


@case(V, 40, 0.1)
def verlet(x, steps, dt):
    def step(s):
        v = s.velocity - dt * s.position
        return State(s.position + dt * v, v, s.time + dt)

    state, history = State(x, np.zeros_like(x)), {"energy": [], "time": []}
    for n in range(steps):
        state = step(state)
        if n % 10 == 0:
            history["energy"].append(state.energy())
            history["time"].append(state.time)
    return state, {name: np.array(values) for name, values in history.items()}


@case(A, [(A, V), (A.T, V)], 40)
def train(x, layers, epochs, rate=1e-4):
    layers = [(w.copy(), b.copy()) for w, b in layers]
    for _ in range(epochs):
        activations = [x]
        for w, b in layers:
            activations.append(np.tanh(activations[-1] @ w + b))
        delta = activations[-1] - 1
        for k in reversed(range(len(layers))):
            w, b = layers[k]
            delta = delta * (1 - activations[k + 1] ** 2)
            layers[k] = w - rate * activations[k].T @ delta, b - rate * delta.sum(0)
            delta = delta @ w.T
    return layers


@case(RNG.normal(size=(4, 3)), 3.0)
def lennard_jones(positions, box):
    n, dims = positions.shape
    forces, energy = np.zeros_like(positions), 0
    for i in range(n - 1):
        for j in range(i + 1, n):
            d = [positions[i, k] - positions[j, k] for k in range(dims)]
            d = [dk - box * round(dk / box) for dk in d]
            r2 = sum(dk * dk for dk in d)
            energy += 4 * (r2**-6 - r2**-3)
            for k in range(dims):
                forces[i, k] += d[k] / r2
                forces[j, k] -= d[k] / r2
    return forces, energy


@case(lambda x: x**3 - 2 * math.erf(x) - 1, 0, 2)
def bisection(f, low, high, tol=1e-3):
    if f(low) * f(high) > 0:
        raise ValueError("no sign change")
    while (high - low) / 2 > tol:
        middle = (low + high) / 2
        if f(middle) == 0:
            return middle
        low, high = (low, middle) if f(low) * f(middle) < 0 else (middle, high)
    return (low + high) / 2


@case(50)
def sieve(n):
    prime = np.ones(n + 1, bool)
    prime[:2] = False
    for i in range(2, math.isqrt(n) + 1):
        if prime[i]:
            prime[i * i :: i] = False
    return [i for i in range(n + 1) if prime[i]]


def _smooth(u, f, levels):
    for _ in range(2):
        u[1:-1] = 0.5 * (u[2:] + u[:-2] + f[1:-1])
    if len(u) > 3 and levels:
        u[::2] += _smooth(np.zeros(len(u) // 2 + 1), f[::2], levels - 1)
    return u


@case(RNG.normal(size=17), 6)
def multigrid(f, cycles):
    u, residuals = np.zeros_like(f), []
    for _ in range(cycles):
        u = _smooth(u, f, 5)
        residuals += [abs(np.diff(u, 2) + f[1:-1]).max()]
        if len(residuals) > 1 and residuals[-1] > 100 * residuals[-2]:
            break
    return u, residuals


@case(np.array([3, 1, 2, 9, 4, 4, 0]))
def quicksort_with_a_stack(a):
    stack = [0, len(a) - 1]
    while stack:
        high, low = stack.pop(), stack.pop()
        i = low
        for j in range(low, high):
            if a[j] < a[high]:
                a[i], a[j] = a[j], a[i]
                i += 1
        a[i], a[high] = a[high], a[i]
        if i - 1 > low:
            stack.extend((low, i - 1))
        if i + 1 < high:
            stack += [i + 1, high]


@case(np.arange(12) * 5 % 7)
def longest_increasing_run(a):
    best = [1] * len(a)
    for i in range(1, len(a)):
        for j in range(i):
            if a[j] < a[i]:
                best[i] = max(best[i], best[j] + 1)
    return max(best), best


@pytest.mark.parametrize(("function", "args"), CASES)
def test_matches_python(function, args):
    agrees(function, args)
