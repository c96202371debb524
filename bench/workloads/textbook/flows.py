"""Finite-difference and finite-volume flow solvers."""

from dataclasses import dataclass

import numpy as np

from .sizes import size

GAMMA = 1.4


def _primitives(U):
    rho, mom, E = U
    u = mom / rho
    return rho, u, (GAMMA - 1) * (E - 0.5 * rho * u**2)


def _euler_flux(U):
    rho, u, p = _primitives(U)
    return np.array([rho * u, rho * u * u + p, u * (U[2] + p)])


def sod_hll(U, dx, t_end, cfl=0.45):
    t, steps = 0, 0
    while t < t_end:
        G = np.pad(U, ((0, 0), (1, 1)), mode="edge")
        rho, u, p = _primitives(G)
        c = np.sqrt(GAMMA * p / rho)
        dt = min(cfl * dx / np.amax(np.fabs(u) + c), t_end - t)
        L, R = G[:, :-1], G[:, 1:]
        sl = np.minimum.reduce([(u - c)[:-1], (u - c)[1:]])
        sr = np.max([(u + c)[:-1], (u + c)[1:]], axis=0)
        FL, FR = map(_euler_flux, (L, R))
        F = np.select([sl >= 0, sr <= 0], [FL, FR], default=(sr * FL - sl * FR + sl * sr * (R - L)) / (sr - sl))
        U = U - dt / dx * np.diff(F)
        t += dt
        steps += 1
    return np.vstack(_primitives(U)), steps


def sod_hll_inputs(scale):
    n = size(2000, scale, 2, 24)
    left = np.arange(n) < n // 2
    return np.array([np.where(left, 1, 0.125), np.zeros(n), np.where(left, 2.5, 0.25)]), 1 / n, 0.1


def _weno5(a, b, c, d, e, eps=1e-6):
    betas = (13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2,
             13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2,
             13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2)
    polys = ((2 * a - 7 * b + 11 * c) / 6, (-b + 5 * c + 2 * d) / 6, (2 * c + 5 * d - e) / 6)
    w = [g / (eps + s) ** 2 for g, s in zip((0.1, 0.6, 0.3), betas)]
    return sum(wi * pi for wi, pi in zip(w, polys)) / sum(w)


def burgers_weno(u0, dx, dt, nt, save_every=10):
    def rhs(u):
        speed = abs(u).max()
        fp, fm = (0.5 * (u * u / 2 + s * speed * u) for s in (+1, -1))
        flux = _weno5(*[np.roll(fp, k) for k in (2, 1, 0, -1, -2)])
        flux += _weno5(*[np.roll(fm, k) for k in range(-3, 2)])
        return -(flux - np.r_[flux[-1], flux[:-1]]) / dx

    u = u0.copy()
    frames = [u0]
    for n in range(1, nt + 1):
        u1 = u + dt * rhs(u)
        u2 = 0.75 * u + 0.25 * (u1 + dt * rhs(u1))
        u = u / 3 + 2 / 3 * (u2 + dt * rhs(u2))
        if n % save_every == 0:
            frames.append(u)
    return np.asarray(frames)


def burgers_weno_inputs(scale):
    n = size(20000, scale, 1, 24)
    return 0.5 + np.sin(2 * np.pi * np.arange(n) / n), 1 / n, 0.2 / n, 100


@dataclass
class Convection:
    Ra: float = 2e3
    Pr: float = 0.7
    dt: float = 1e-5
    h: float = 0.05
    sweeps: int = 15


def rayleigh_benard(T, omega, psi, p, nt):
    C, N, S, E, W = np.s_[1:-1, 1:-1], np.s_[2:, 1:-1], np.s_[:-2, 1:-1], np.s_[1:-1, 2:], np.s_[1:-1, :-2]
    laplace = lambda f: (f[N] + f[S] + f[E] + f[W] - 4 * f[C]) / p.h**2  # noqa: E731
    nusselt = np.zeros(nt)
    for n in range(nt):
        for _ in range(p.sweeps):
            psi[C] += 0.25 * p.h**2 * (laplace(psi) + omega[C])
        u, v = np.gradient(psi, p.h)
        v *= -1
        omega[[0, -1], :] = -2 * psi[[1, -2], :] / p.h**2
        omega[:, (0, -1)] = -2 * psi[:, (1, -2)] / p.h**2
        for f, nu, source in [(omega, p.Pr, p.Ra * p.Pr * (T[E] - T[W]) / (2 * p.h)), (T, 1.0, None)]:
            ddx = np.where(u[C] > 0, f[C] - f[W], f[E] - f[C]) / p.h
            ddy = np.where(v[C] > 0, f[C] - f[S], f[N] - f[C]) / p.h
            tendency = nu * laplace(f) - u[C] * ddx - v[C] * ddy
            if source is not None:
                tendency += source
            f[C] += p.dt * tendency
        T[:, 0] = T[:, 1]
        T[:, -1] = T[:, -2]
        nusselt[n] = np.trapezoid((T[0] - T[1]) / p.h, dx=p.h)
    return nusselt


def rayleigh_benard_inputs(scale):
    n = size(200, scale, 2, 9)
    T = np.linspace(1, 0, n)[:, None] + 0.01 * np.random.default_rng(3).normal(size=(n, 2 * n))
    return T, np.zeros_like(T), np.zeros_like(T), Convection(h=1 / n, dt=0.1 / n**2), 30


class Smoke:
    def __init__(self, u, v, dye):
        self.u, self.v, self.dye = u, v, dye
        self.y, self.x = np.indices(dye.shape)

    def advect(self, f, dt):
        ny, nx = f.shape
        x = np.clip(self.x - dt * self.u, 0.5, nx - 1.5)
        y = np.clip(self.y - dt * self.v, 0.5, ny - 1.5)
        (s, j), (t, i) = np.modf(x), np.modf(y)
        i, j = i.astype(int), j.astype(np.intp)
        return (1 - t) * ((1 - s) * f[i, j] + s * f[i, j + 1]) + t * ((1 - s) * f[i + 1, j] + s * f[i + 1, j + 1])

    def project(self, iterations):
        div = np.gradient(self.u, axis=1) + np.gradient(self.v, axis=0)
        p = np.zeros_like(div)
        for _ in range(iterations):
            p = (sum(np.roll(p, s, a) for s in (-1, 1) for a in (0, 1)) - div) / 4
        self.u -= np.gradient(p, axis=1)
        self.v -= np.gradient(p, axis=0)

    def step(self, dt):
        self.v += dt * 0.1 * self.dye
        self.u, self.v = self.advect(self.u, dt), self.advect(self.v, dt)
        self.project(10)
        self.dye = self.advect(self.dye, dt)


def stable_fluids(u, v, dye, dt, steps):
    sim = Smoke(u.copy(), v.copy(), dye)
    for _ in range(steps):
        sim.step(dt)
    return sim.dye, 0.5 * np.mean(sim.u**2 + sim.v**2)


def stable_fluids_inputs(scale):
    n = size(300, scale, 2, 10)
    return (*np.random.default_rng(4).random((3, n, n + 2)), 0.5, 20)


WORKLOADS = [
    (sod_hll, sod_hll_inputs),
    (burgers_weno, burgers_weno_inputs),
    (rayleigh_benard, rayleigh_benard_inputs),
    (stable_fluids, stable_fluids_inputs),
]
