"""`make demo`: a few ordinary NumPy functions under @kernel, checked and timed."""

import sys

import numpy as np

import accel
from accel import kernel
from accel.measuring.timing import format_seconds


@kernel
def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@kernel
def nearest_centre(points, centres):
    return ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)


@kernel
def edge_strength(image):
    rows = image[:-2] + 2 * image[1:-1] + image[2:]
    columns = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    gx, gy = rows[:, 2:] - rows[:, :-2], columns[2:] - columns[:-2]
    return np.sqrt(gx**2 + gy**2)


@kernel
def diffuse(u, steps, rate=0.2):
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += rate * (around - 4 * u[1:-1, 1:-1])


@kernel
def longest_rise(prices):
    best = run = 0
    for i in range(1, len(prices)):
        run = run + 1 if prices[i] > prices[i - 1] else 0
        best = max(best, run)
    return best


def main() -> int:
    rng = np.random.default_rng(0)
    calls = [
        (softmax, rng.standard_normal((8000, 1000), dtype=np.float32)),
        (nearest_centre, rng.random((50_000, 3)), rng.random((30, 3))),
        (edge_strength, rng.random((1500, 2000), dtype=np.float32)),
        (diffuse, rng.random((400, 400)), 100),
        (longest_rise, rng.standard_normal(300_000).cumsum()),
    ]
    row = "{:16}{:>9}{:>10}{:>10}{:>12}  {}".format
    print("The functions in bench/demo.py, without and with @kernel:\n")
    print(row("", "NumPy", "@kernel", "speed-up", "first call", "results"))
    all_match = True
    for function, *args in calls:
        c = accel.compare(function, *args)
        times = map(format_seconds, (c.numpy_seconds, c.kernel_seconds))
        first, verdict = format_seconds(c.first_call_seconds), c.difference or "match"
        print(row(c.name, *times, f"{c.speedup:.1f}x", first, verdict), flush=True)
        all_match &= c.matches
    print("\nTo try a function of your own: print(accel.compare(f, *args))")
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
