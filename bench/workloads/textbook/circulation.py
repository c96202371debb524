"""Steps of ocean models."""

from types import SimpleNamespace

import numpy as np

from .sizes import size


class _At:
    def __getitem__(self, key):
        return key


at = _At()


def update(array, where, value):
    array = array.copy()
    array[where] = value
    return array


def update_add(array, where, value):
    return update(array, where, array[where] + value)


def _cyclic(array, enabled):
    if enabled:
        array = update(array, at[-2:, ...], array[2:4, ...])
        array = update(array, at[:2, ...], array[-4:-2, ...])
    return array


def _coriolis(vs):
    u, v = vs.u[..., vs.tau], vs.v[..., vs.tau]
    f = vs.coriolis[:, :, np.newaxis]
    du = update(np.zeros_like(u), at[2:-2, 2:-2], 0.25 * vs.maskU[2:-2, 2:-2] * (
        f[2:-2, 2:-2] * (v[2:-2, 2:-2] + v[2:-2, 1:-3]) * vs.dxt[2:-2, None, None] / vs.dxu[2:-2, None, None]
        + f[3:-1, 2:-2] * (v[3:-1, 2:-2] + v[3:-1, 1:-3]) * vs.dxt[3:-1, None, None] / vs.dxu[2:-2, None, None]))
    dv = update(np.zeros_like(v), at[2:-2, 2:-2], -0.25 * vs.maskV[2:-2, 2:-2] * (
        f[2:-2, 2:-2] * (u[1:-3, 2:-2] + u[2:-2, 2:-2]) * (vs.cost / vs.cosu)[None, 2:-2, None]
        + f[2:-2, 3:-1] * (u[1:-3, 3:-1] + u[2:-2, 3:-1]) * vs.cost[None, 3:-1, None] / vs.cosu[None, 2:-2, None]))
    return du, dv


def _friction(vs, settings, field, mask):
    east, north = (np.zeros(field.shape, dtype=field.dtype) for _ in range(2))
    A_h = settings.A_h * (vs.cost**settings.cos_power if settings.cos_scaling else np.ones_like(vs.cost))
    east[:-1] = A_h[None, :, None] * np.diff(field, axis=0) / np.outer(vs.dxt[1:], vs.cost)[..., None] * mask[1:] * mask[:-1]
    north[:, :-1] = (A_h * vs.cosu / vs.dyu)[None, :-1, None] * np.diff(field, axis=1) * (mask[:, 1:] & mask[:, :-1])
    result = np.zeros_like(field)
    result[1:, 1:] = mask[1:, 1:] * (
        (east[1:, 1:] - east[:-1, 1:]) / (vs.cost[None, 1:] * vs.dxu[1:, None])[:, :, None]
        + (north[1:, 1:] - north[1:, :-1]) / (vs.cost * vs.dyt)[None, 1:, None])
    return result


def momentum_step(vs, settings):
    nx, ny, nz = vs.maskT.shape
    tau, taup1, taum1 = vs.tau, (vs.tau + 1) % 3, (vs.tau - 1) % 3

    # hydrostatic pressure
    rho = -settings.rho_0 * (1.67e-4 * (vs.temp - 9.85) + 0.5e-5 * (vs.temp - 9.85) ** 2 - 0.78e-3 * (vs.salt - 35)) * vs.maskT
    fxa = settings.grav / settings.rho_0
    p_hydro = np.zeros((nx, ny, nz))
    p_hydro[:, :, -1] = 0.5 * rho[:, :, -1] * fxa * vs.dzw[-1] * vs.maskT[:, :, -1]
    for k in range(nz - 2, -1, -1):
        p_hydro = update(p_hydro, at[:, :, k], vs.maskT[:, :, k] * (
            p_hydro[:, :, k + 1] + 0.5 * vs.dzw[k] * fxa * (rho[:, :, k + 1] + rho[:, :, k])))

    # tendencies
    du, dv = _coriolis(vs)
    du = update_add(du, at[:, :, -1], vs.maskU[:, :, -1] * vs.taux / vs.dzt[-1] / settings.rho_0)
    du = update_add(du, at[2:-2, 2:-2, :], -(p_hydro[3:-1, 2:-2] - p_hydro[2:-2, 2:-2])
                    / (vs.cost[None, 2:-2, None] * vs.dxu[2:-2, None, None]) * vs.maskU[2:-2, 2:-2])
    dv = update_add(dv, at[2:-2, 2:-2, :], -(p_hydro[2:-2, 3:-1] - p_hydro[2:-2, 2:-2])
                    / vs.dyu[None, 2:-2, None] * vs.maskV[2:-2, 2:-2])
    vs.du[..., tau], vs.dv[..., tau] = du, dv

    # Adams-Bashforth, with friction at the sides and the bottom
    for name, axis in (("u", 0), ("v", 1)):
        field, tendency, mask = (getattr(vs, key) for key in (name, "d" + name, "mask" + name.upper()))
        mix = _friction(vs, settings, field[..., tau], mask)
        kbot = np.maximum(vs.kbot, np.roll(vs.kbot, -1, axis=axis)) - 1
        bottom = np.logical_and(kbot[..., None] >= 0, np.arange(nz) == kbot[..., None])
        mix[bottom] -= settings.r_bot * field[..., tau][bottom]
        field[..., taup1] = _cyclic(mask * (field[..., tau] + settings.dt * (
            mix + (1.5 + settings.AB_eps) * tendency[..., tau] - (0.5 + settings.AB_eps) * tendency[..., taum1])),
            settings.cyclic_x)

    # the surface pressure takes the divergence out of the depth integral
    uh, vh = (np.sum(f[..., taup1] * vs.dzt, axis=2) for f in (vs.u, vs.v))
    hu, hv = vs.maskU @ vs.dzt, vs.maskV @ vs.dzt
    forcing = ((uh - np.roll(uh, 1, 0)) / vs.dxt[:, None] + (vh - np.roll(vh, 1, 1)) / vs.dyt) / settings.dt
    ce, cn = hu / vs.dxu[:, None] ** 2, hv / vs.dyu**2
    diagonal = ce + np.roll(ce, 1, 0) + cn + np.roll(cn, 1, 1)
    with np.errstate(divide="ignore"):
        inverse = np.where(diagonal > 0, 1 / diagonal, 0.0)
    psi = vs.psi
    for iteration in range(settings.max_iterations):
        new = inverse * (ce * np.roll(psi, -1, 0) + np.roll(ce * psi, 1, 0) + cn * np.roll(psi, -1, 1) + np.roll(cn * psi, 1, 1) - forcing)
        change = np.max(np.abs(new - psi))
        psi = _cyclic(new, settings.cyclic_x)
        if np.isnan(change):
            raise RuntimeError(f"solver diverged at iteration {iteration}")
        if change < settings.epsilon:
            break
    vs.psi[...] = psi
    vs.u[:-1, :, :, taup1] -= settings.dt * (np.diff(psi, axis=0) / vs.dxu[:-1, None])[..., None] * vs.maskU[:-1]
    vs.v[:, :-1, :, taup1] -= settings.dt * (np.diff(psi, axis=1) / vs.dyu[:-1])[..., None] * vs.maskV[:, :-1]

    # vertical velocity from continuity
    u, v = vs.u[..., taup1], vs.v[..., taup1]
    divergence = (u[1:, 1:] - u[:-1, 1:]) / vs.dxt[1:, None, None] + (v[1:, 1:] - v[1:, :-1]) / vs.dyt[None, 1:, None]
    w = update(np.zeros_like(u), at[1:, 1:], -np.cumsum(vs.maskT[1:, 1:] * divergence * vs.dzt, axis=2))
    cfl = max(np.abs(f * settings.dt / d).max() for f, d in [(u, vs.dxt[:, None, None]), (v, vs.dyt[:, None]), (w, vs.dzt)])
    return dict(w=w, cfl=cfl, iterations=iteration + 1, speed=np.hypot(u, v)[vs.maskT].mean())


def momentum_step_inputs(scale):
    nx, ny, nz = size(140, scale, 3, 9), size(100, scale, 3, 8), size(30, scale, 3, 4)
    rng = np.random.default_rng(1)
    kbot = rng.integers(0, nz // 2 + 1, (nx, ny))
    maskT = (kbot[..., None] > 0) & (np.arange(nz) >= kbot[..., None] - 1)
    lat = np.radians(np.linspace(-50, 50, ny))
    vs = SimpleNamespace(
        tau=1, kbot=kbot, maskT=maskT, maskU=maskT & np.roll(maskT, -1, 0), maskV=maskT & np.roll(maskT, -1, 1),
        cost=np.cos(lat), cosu=np.cos(lat + 0.01), coriolis=1.4e-4 * np.sin(lat) * np.ones((nx, 1)),
        dxt=np.full(nx, 1e5), dxu=np.full(nx, 1e5), dyt=np.full(ny, 1e5), dyu=np.full(ny, 1e5),
        dzt=np.linspace(300, 20, nz), dzw=np.linspace(290, 10, nz), psi=np.zeros((nx, ny)),
        temp=10 + rng.random((nx, ny, nz)), salt=35 + 0.1 * rng.random((nx, ny, nz)), taux=0.1 * rng.random((nx, ny)),
        **{k: s * rng.normal(size=(nx, ny, nz, 3)) for k, s in dict(u=0.1, v=0.1, du=1e-6, dv=1e-6).items()})
    settings = SimpleNamespace(dt=1800.0, rho_0=1024.0, grav=9.81, A_h=5e4, cos_scaling=True, cos_power=1, r_bot=1e-5,
                               AB_eps=0.1, cyclic_x=True, max_iterations=40, epsilon=1e-6)
    return vs, settings


_WATER_TYPES = {"I": (0.58, 0.35, 23.0), "II": (0.77, 1.5, 14.0)}


def _density(T, S):
    pure = np.polyval([6.536332e-9, -1.120083e-6, 1.001685e-4, -9.09529e-3, 6.793952e-2, 999.842594], T)
    return pure + S * (0.824493 - 4.0899e-3 * T + 7.6438e-5 * T**2) - 5.72466e-3 * S**1.5 + 4.8314e-4 * S * S


def _mix(columns, last):
    for column in columns:
        column[: last + 1] = column[: last + 1].mean()


def _stir(columns, rc, j):
    """Mixes cells j and j + 1 just enough to raise their Richardson number."""
    target = 0.25 + (0.02 + (0.25 - rc) / 2) / 5
    for column in columns:
        amount = (column[j + 1] - column[j]) * (1 - rc / target) / 2
        column[j + 1] -= amount
        column[j] += amount


def pwp_mixed_layer(temp, salt, forcing, dz, dt, lat, water="I", diffusivity=1e-5):
    """The Price-Weller-Pinkel model of the upper ocean, at several stations."""
    g, cp = 9.81, 4183.3
    nstations, nz = temp.shape
    nt = len(forcing["q_in"])
    z = dz * np.arange(nz)
    share, red, blue = _WATER_TYPES[water]
    edges = np.append(z, z[-1] + dz)
    absorbed = -np.diff(share * np.exp(-edges / red) + (1 - share) * np.exp(-edges / blue))
    mld = np.zeros((nstations, nt))
    currents = np.zeros((nstations, nz), complex)

    for station in range(nstations):
        T, S = temp[station], salt[station]
        u, v = np.zeros((2, nz))
        columns = (T, S, u, v)
        angle = -2 * 7.29e-5 * np.sin(np.deg2rad(lat[station])) * dt / 2

        def rotate():
            turned = (u + 1j * v) * np.exp(1j * angle)
            u[:], v[:] = turned.real, turned.imag

        for n, (q_in, q_out, emp, tx) in enumerate(zip(*(forcing[k] for k in ("q_in", "q_out", "emp", "tx")))):
            # surface fluxes
            rho = _density(T, S)
            T += q_in * absorbed * dt / (dz * rho * cp)
            T[0] -= q_out * dt / (dz * rho[0] * cp)
            S[0] /= 1 - emp * dt / dz
            np.maximum(T, -0.054 * S, out=T)

            # static instability
            while True:
                rho = _density(T, S)
                unstable = np.where(np.diff(rho) < -1e-9)[0]
                if unstable.size == 0:
                    break
                _mix(columns, unstable[0] + 1)

            # the wind drives the mixed layer
            below = np.nonzero(rho - rho[0] > 1e-4)[0]
            base = below[0] if len(below) else nz - 1
            rotate()
            u[:base] += tx / (z[base] * rho[0]) * dt
            rotate()

            # bulk Richardson number
            for j in range(base, nz):
                shear = (u[j] - u[0]) ** 2 + (v[j] - v[0]) ** 2
                bulk = np.inf if shear == 0 else g * z[j] * (rho[j] - rho[0]) / rho[0] / shear
                if bulk > 0.65:
                    break
                _mix(columns, j)
                rho = _density(T, S)

            # gradient Richardson number
            for _ in range(20):
                shear = np.diff(u) ** 2 + np.diff(v) ** 2
                ri = np.divide(g * dz * np.diff(rho) / rho[:-1], shear, out=np.full(nz - 1, np.inf), where=shear > 1e-10)
                j = ri.argmin()
                if ri[j] > 0.25:
                    break
                _stir(columns, ri[j], j)
                rho[j : j + 2] = _density(T[j : j + 2], S[j : j + 2])

            if diffusivity:
                for column in columns[:2]:
                    column[1:-1] += diffusivity * dt / dz**2 * np.diff(column, 2)
            mld[station, n] = np.interp(rho[0] + 0.03, np.maximum.accumulate(rho), z)

        currents[station].real = u
        currents[station].imag = v
    return mld, currents


def pwp_mixed_layer_inputs(scale):
    stations, nz, nt = size(8, scale, 3, 2), size(60, scale, 3, 16), size(100, scale, 3, 10)
    z = 2.0 * np.arange(nz)
    hours = np.arange(nt)
    forcing = dict(q_in=np.maximum(0, 600 * np.sin(hours * np.pi / 12)), q_out=np.full(nt, 180.0),
                   emp=np.full(nt, 2e-8), tx=0.15 + 0.05 * np.cos(hours / 5))
    temp = 22 - 0.08 * z + np.linspace(0, 3, stations)[:, None]
    return temp, 35 + 0.002 * z + np.zeros((stations, 1)), forcing, 2.0, 3600.0, np.linspace(20, 45, stations)


WORKLOADS = [
    (momentum_step, momentum_step_inputs),
    (pwp_mixed_layer, pwp_mixed_layer_inputs),
]
