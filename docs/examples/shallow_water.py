"""Fluid dynamics: a drop spreads over a closed basin, by the linear shallow-water equations.

The whole time loop is one kernel: stencils on a staggered grid, written in place.
"""

import numpy as np

import accel
from accel import kernel

SIZE = 400  # cells along a side
GRAVITY, DEPTH = 9.81, 10.0


def divergence(u, v, dx):
    return (u[:, 1:] - u[:, :-1] + v[1:] - v[:-1]) / dx


@kernel
def advance(height, u, v, dx, steps):
    dt = 0.5 * dx / np.sqrt(GRAVITY * DEPTH)
    for _ in range(steps):
        u[:, 1:-1] -= GRAVITY * dt / dx * (height[:, 1:] - height[:, :-1])
        v[1:-1] -= GRAVITY * dt / dx * (height[1:] - height[:-1])
        height -= DEPTH * dt * divergence(u, v, dx)
    return np.abs(height).max()


def main(size=SIZE):
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    height = np.exp(-100 * (x**2 + y**2))
    u, v = np.zeros((size, size + 1)), np.zeros((size + 1, size))
    print(accel.compare(advance, height, u, v, 1.0, 50))

    volume = height.sum()
    crest = advance(height, u, v, 1.0, size // 2)
    print(f"\nHighest wave: {crest:.3f} m. Volume kept: {height.sum() / volume:.6%}")


if __name__ == "__main__":
    main()
