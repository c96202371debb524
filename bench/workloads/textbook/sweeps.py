"""Stencil sweeps in place, and finite-difference flow solvers."""

import numpy as np

from .sizes import size


def gauss_seidel(tsteps, A):
    N = A.shape[0]
    for _ in range(tsteps):
        for i in range(1, N - 1):
            A[i, 1:-1] += (
                A[i - 1, :-2] + A[i - 1, 1:-1] + A[i - 1, 2:] + A[i, 2:]
                + A[i + 1, :-2] + A[i + 1, 1:-1] + A[i + 1, 2:]
            )
            for j in range(1, N - 1):
                A[i, j] += A[i, j - 1]
                A[i, j] /= 9.0


def gauss_seidel_inputs(scale):
    n = size(110, scale, 2)
    return 6, np.random.default_rng(10).random((n, n))


def adi(TSTEPS, N, u):
    v = np.empty(u.shape, dtype=u.dtype)
    p = np.empty(u.shape, dtype=u.dtype)
    q = np.empty(u.shape, dtype=u.dtype)
    DX = DY = 1.0 / N
    DT = 1.0 / TSTEPS
    mul1 = 2.0 * DT / (DX * DX)
    mul2 = 1.0 * DT / (DY * DY)
    a = c = -mul1 / 2.0
    b = 1.0 + mul1
    d = f = -mul2 / 2.0
    e = 1.0 + mul2
    for _t in range(1, TSTEPS + 1):
        v[0, 1 : N - 1] = 1.0
        p[1 : N - 1, 0] = 0.0
        q[1 : N - 1, 0] = v[0, 1 : N - 1]
        for j in range(1, N - 1):
            p[1 : N - 1, j] = -c / (a * p[1 : N - 1, j - 1] + b)
            q[1 : N - 1, j] = (
                -d * u[j, 0 : N - 2] + (1.0 + 2.0 * d) * u[j, 1 : N - 1] - f * u[j, 2:N]
                - a * q[1 : N - 1, j - 1]
            ) / (a * p[1 : N - 1, j - 1] + b)
        v[N - 1, 1 : N - 1] = 1.0
        for j in range(N - 2, 0, -1):
            v[j, 1 : N - 1] = p[1 : N - 1, j] * v[j + 1, 1 : N - 1] + q[1 : N - 1, j]
        v[:, 0] = v[:, -1] = 1.0
        u[1 : N - 1, 0] = 1.0
        p[1 : N - 1, 0] = 0.0
        q[1 : N - 1, 0] = u[1 : N - 1, 0]
        for j in range(1, N - 1):
            p[1 : N - 1, j] = -f / (d * p[1 : N - 1, j - 1] + e)
            q[1 : N - 1, j] = (
                -a * v[0 : N - 2, j] + (1.0 + 2.0 * a) * v[1 : N - 1, j] - c * v[2:N, j]
                - d * q[1 : N - 1, j - 1]
            ) / (d * p[1 : N - 1, j - 1] + e)
        u[1 : N - 1, N - 1] = 1.0
        for j in range(N - 2, 0, -1):
            u[1 : N - 1, j] = p[1 : N - 1, j] * u[1 : N - 1, j + 1] + q[1 : N - 1, j]


def adi_inputs(scale):
    n = size(200, scale, 2)
    return 8, n, np.random.default_rng(11).random((n, n))


def fdtd_2d(ex, ey, hz, source):
    for t, value in enumerate(source):
        ey[0, :] = value
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * np.diff(hz, axis=1)
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
        if t % 10 == 9:
            hz[[0, -1], :] *= 0.5


def fdtd_2d_inputs(scale):
    rng = np.random.default_rng(12)
    shape = size(300, scale, 2), size(350, scale, 2)
    return rng.random(shape), rng.random(shape), rng.random(shape), np.sin(np.arange(60) / 5)


def red_black_sor(phi, rho, h, omega=1.7, tol=1e-9, max_sweeps=50):
    ny, nx = phi.shape
    jj, ii = np.mgrid[1 : ny - 1, 1 : nx - 1]
    red = (ii + jj) % 2 == 0
    inner = phi[1:-1, 1:-1]
    for sweep in range(max_sweeps):
        before = phi.copy()
        for colour in (red, ~red):
            gs = 0.25 * (
                phi[2:, 1:-1] + phi[:-2, 1:-1] + phi[1:-1, 2:] + phi[1:-1, :-2]
                + h**2 * rho[1:-1, 1:-1]
            )
            inner[colour] += omega * (gs[colour] - inner[colour])
        change = np.abs(phi - before).max()
        if change < tol:
            break
    else:
        sweep = -1
    return sweep, change


def red_black_sor_inputs(scale):
    n = size(180, scale, 2)
    return np.zeros((n, n)), np.random.default_rng(13).normal(size=(n, n)), 1 / n


def hdiff(in_field, out_field, coeff):
    """Flux-limited fourth-order horizontal diffusion, as in the COSMO weather model."""
    ni, nj = out_field.shape[0], out_field.shape[1]
    lap = 4.0 * in_field[1 : ni + 3, 1 : nj + 3, :] - (
        in_field[2 : ni + 4, 1 : nj + 3, :] + in_field[0 : ni + 2, 1 : nj + 3, :]
        + in_field[1 : ni + 3, 2 : nj + 4, :] + in_field[1 : ni + 3, 0 : nj + 2, :]
    )
    res = lap[1:, 1 : nj + 1, :] - lap[:-1, 1 : nj + 1, :]
    step = in_field[2 : ni + 3, 2 : nj + 2, :] - in_field[1 : ni + 2, 2 : nj + 2, :]
    flx = np.where(res * step > 0, 0, res)
    res = lap[1 : ni + 1, 1:, :] - lap[1 : ni + 1, :-1, :]
    step = in_field[2 : ni + 2, 2 : nj + 3, :] - in_field[2 : ni + 2, 1 : nj + 2, :]
    fly = np.where(res * step > 0, 0, res)
    out_field[:, :, :] = in_field[2 : ni + 2, 2 : nj + 2, :] - coeff[:, :, :] * (
        flx[1:, :, :] - flx[:-1, :, :] + fly[:, 1:, :] - fly[:, :-1, :]
    )


def hdiff_inputs(scale):
    rng = np.random.default_rng(14)
    n = size(140, scale, 2)
    return rng.random((n + 4, n + 4, 60)), np.zeros((n, n, 60)), rng.random((n, n, 60))


BET_M = BET_P = 0.5


def vadv(utens_stage, u_stage, wcon, u_pos, utens, dtr_stage):
    """Implicit vertical advection, as in the COSMO weather model."""
    ni, nj, K = utens_stage.shape
    ccol = np.ndarray((ni, nj, K), dtype=utens_stage.dtype)
    dcol = np.ndarray((ni, nj, K), dtype=utens_stage.dtype)
    data_col = np.ndarray((ni, nj), dtype=utens_stage.dtype)
    for k in range(K):
        bcol = dtr_stage
        correction = 0.0
        if k > 0:
            gav = -0.25 * (wcon[1:, :, k] + wcon[:-1, :, k])
            acol = gav * BET_P
            bcol = bcol - acol
            correction = correction - gav * BET_M * (u_stage[:, :, k - 1] - u_stage[:, :, k])
        if k < K - 1:
            gcv = 0.25 * (wcon[1:, :, k + 1] + wcon[:-1, :, k + 1])
            ccol[:, :, k] = gcv * BET_P
            bcol = bcol - ccol[:, :, k]
            correction = correction - gcv * BET_M * (u_stage[:, :, k + 1] - u_stage[:, :, k])
        else:
            ccol[:, :, k] = 0
        dcol[:, :, k] = dtr_stage * u_pos[:, :, k] + utens[:, :, k] + utens_stage[:, :, k]
        dcol[:, :, k] += correction
        if k == 0:
            divided = 1.0 / bcol
            dcol[:, :, k] = dcol[:, :, k] * divided
        else:
            divided = 1.0 / (bcol - ccol[:, :, k - 1] * acol)
            dcol[:, :, k] = (dcol[:, :, k] - dcol[:, :, k - 1] * acol) * divided
        ccol[:, :, k] = ccol[:, :, k] * divided
    data_col[:] = dcol[:, :, K - 1]
    utens_stage[:, :, -1] = dtr_stage * (data_col - u_pos[:, :, -1])
    for k in range(K - 2, -1, -1):
        datacol = dcol[:, :, k] - ccol[:, :, k] * data_col[:, :]
        data_col[:] = datacol
        utens_stage[:, :, k] = dtr_stage * (datacol - u_pos[:, :, k])


def vadv_inputs(scale):
    rng = np.random.default_rng(15)
    n = size(90, scale, 2)
    a, b, c, d = (rng.random((n, n, 50)) for _ in range(4))
    return a, b, 0.1 * rng.random((n + 1, n, 50)), c, d, 3.0 / 20.0


def _build_up_b(rho, dt, dx, dy, u, v):
    b = np.zeros_like(u)
    dudx = (u[1:-1, 2:] - u[1:-1, 0:-2]) / (2 * dx)
    dvdy = (v[2:, 1:-1] - v[0:-2, 1:-1]) / (2 * dy)
    b[1:-1, 1:-1] = rho * (
        1 / dt * (dudx + dvdy) - dudx**2
        - 2 * ((u[2:, 1:-1] - u[0:-2, 1:-1]) / (2 * dy) * (v[1:-1, 2:] - v[1:-1, 0:-2]) / (2 * dx))
        - dvdy**2
    )
    return b


def _pressure_poisson(nit, p, dx, dy, b):
    pn = np.empty_like(p)
    for _q in range(nit):
        pn = p.copy()
        p[1:-1, 1:-1] = (
            (pn[1:-1, 2:] + pn[1:-1, 0:-2]) * dy**2 + (pn[2:, 1:-1] + pn[0:-2, 1:-1]) * dx**2
        ) / (2 * (dx**2 + dy**2)) - dx**2 * dy**2 / (2 * (dx**2 + dy**2)) * b[1:-1, 1:-1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0
    return p


def cavity_flow(nt, nit, u, v, dt, dx, dy, p, rho, nu):
    un = np.empty_like(u)
    vn = np.empty_like(v)
    for _n in range(nt):
        un = u.copy()
        vn = v.copy()
        b = _build_up_b(rho, dt, dx, dy, u, v)
        p = _pressure_poisson(nit, p, dx, dy, b)
        for new, old, dp in [
            (u, un, (p[1:-1, 2:] - p[1:-1, 0:-2]) / dx),
            (v, vn, (p[2:, 1:-1] - p[0:-2, 1:-1]) / dy),
        ]:
            new[1:-1, 1:-1] = (
                old[1:-1, 1:-1]
                - un[1:-1, 1:-1] * dt / dx * (old[1:-1, 1:-1] - old[1:-1, 0:-2])
                - vn[1:-1, 1:-1] * dt / dy * (old[1:-1, 1:-1] - old[0:-2, 1:-1])
                - dt / (2 * rho) * dp
                + nu * (
                    dt / dx**2 * (old[1:-1, 2:] - 2 * old[1:-1, 1:-1] + old[1:-1, 0:-2])
                    + dt / dy**2 * (old[2:, 1:-1] - 2 * old[1:-1, 1:-1] + old[0:-2, 1:-1])
                )
            )
            new[0, :] = new[:, 0] = new[:, -1] = 0
        u[-1, :] = 1
        v[-1, :] = 0
    return u, v, p


def cavity_flow_inputs(scale):
    n = size(101, scale, 2, 7)
    u, v, p = np.zeros((3, n, n))
    return 20, 30, u.copy(), v.copy(), 1e-4, 2 / (n - 1), 2 / (n - 1), p.copy(), 1.0, 0.1


def channel_flow(u, v, p, dt, dx, dy, rho=1, nu=0.1, F=1, nit=10):
    """Pressure-driven flow between two walls, periodic in x, run until it hardly changes."""

    def east(f):
        return np.roll(f, -1, axis=1)[1:-1]

    def west(f):
        return np.roll(f, 1, axis=1)[1:-1]

    def laplace(f):
        return (east(f) - 2 * f[1:-1] + west(f)) / dx**2 + (f[2:] - 2 * f[1:-1] + f[:-2]) / dy**2

    udiff = 1
    stepcount = 0
    while udiff > 0.02:
        un, vn = u.copy(), v.copy()
        b = rho / dt * ((east(u) - west(u)) / (2 * dx) + (v[2:] - v[:-2]) / (2 * dy))
        q = 0
        while q < nit:
            p[1:-1] = (
                (east(p) + west(p)) * dy**2 + (p[2:] + p[:-2]) * dx**2 - b * dx**2 * dy**2
            ) / (2 * (dx**2 + dy**2))
            p[-1, :] = p[-2, :]
            p[0, :] = p[1, :]
            q += 1
        u[1:-1] = un[1:-1] + dt * (
            -un[1:-1] * (un[1:-1] - west(un)) / dx - vn[1:-1] * (un[1:-1] - un[:-2]) / dy
            - (east(p) - west(p)) / (2 * rho * dx) + nu * laplace(un) + F
        )
        v[1:-1] = vn[1:-1] + dt * (
            -un[1:-1] * (vn[1:-1] - west(vn)) / dx - vn[1:-1] * (vn[1:-1] - vn[:-2]) / dy
            - (p[2:] - p[:-2]) / (2 * rho * dy) + nu * laplace(vn)
        )
        u[0, :] = u[-1, :] = v[0, :] = v[-1, :] = 0
        udiff = (np.sum(u) - np.sum(un)) / np.sum(u)
        stepcount += 1
    return stepcount


def channel_flow_inputs(scale):
    n = size(91, scale, 2, 7)
    v = 1e-4 * np.random.default_rng(17).normal(size=(n, n))
    return np.zeros((n, n)), v, np.ones((n, n)), 5e-4, 2 / (n - 1), 2 / (n - 1)


WORKLOADS = [
    (gauss_seidel, gauss_seidel_inputs),
    (adi, adi_inputs),
    (fdtd_2d, fdtd_2d_inputs),
    (red_black_sor, red_black_sor_inputs),
    (hdiff, hdiff_inputs),
    (vadv, vadv_inputs),
    (cavity_flow, cavity_flow_inputs),
    (channel_flow, channel_flow_inputs),
]
