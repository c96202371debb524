"""Two steps of an ocean model in the style of Veros: axes (x, y, z), two ghost cells each side."""

from types import SimpleNamespace

import numpy as np

from .sizes import size


def _solve_tridiag(a, b, c, d):
    assert a.shape == b.shape and a.shape == c.shape and a.shape == d.shape
    n = a.shape[-1]
    for i in range(1, n):
        w = a[..., i] / b[..., i - 1]
        b[..., i] += -w * c[..., i - 1]
        d[..., i] += -w * d[..., i - 1]
    out = np.empty_like(a)
    out[..., -1] = d[..., -1] / b[..., -1]
    for i in range(n - 2, -1, -1):
        out[..., i] = (d[..., i] - c[..., i] * out[..., i + 1]) / b[..., i]
    return out


def _solve_implicit(ks, a, b, c, d, b_edge=None, d_edge=None):
    land_mask = (ks >= 0)[:, :, np.newaxis]
    levels = np.arange(a.shape[2])[np.newaxis, np.newaxis, :]
    edge_mask = land_mask & (levels == ks[:, :, np.newaxis])
    water_mask = land_mask & (levels >= ks[:, :, np.newaxis])
    a_tri = water_mask * a * np.logical_not(edge_mask)
    b_tri = np.where(water_mask, b, 1.0)
    if b_edge is not None:
        b_tri = np.where(edge_mask, b_edge, b_tri)
    c_tri = water_mask * c
    d_tri = water_mask * d
    if d_edge is not None:
        d_tri = np.where(edge_mask, d_edge, d_tri)
    return _solve_tridiag(a_tri, b_tri, c_tri, d_tri), water_mask


def _calc_cr(rjp, rj, rjm, vel):
    eps = 1e-20
    return np.where(vel > 0.0, rjm, rjp) / np.where(np.abs(rj) < eps, eps, rj)


def _pad_z_edges(arr):
    arr_shape = list(arr.shape)
    arr_shape[2] += 2
    out = np.zeros(arr_shape, arr.dtype)
    out[:, :, 1:-1] = arr
    return out


def _limiter(cr):
    return np.maximum(0.0, np.maximum(np.minimum(1.0, 2 * cr), np.minimum(2.0, cr)))


def _adv_superbee(vel, var, mask, dx, axis, cost, cosu, dt_tracer):
    velfac = 1
    if axis == 0:
        sm1, s, sp1, sp2 = (
            (slice(1 + n, -2 + n or None), slice(2, -2), slice(None)) for n in range(-1, 3)
        )
        dx = cost[np.newaxis, 2:-2, np.newaxis] * dx[1:-2, np.newaxis, np.newaxis]
    elif axis == 1:
        sm1, s, sp1, sp2 = (
            (slice(2, -2), slice(1 + n, -2 + n or None), slice(None)) for n in range(-1, 3)
        )
        dx = (cost * dx)[np.newaxis, 1:-2, np.newaxis]
        velfac = cosu[np.newaxis, 1:-2, np.newaxis]
    elif axis == 2:
        vel, var, mask = (_pad_z_edges(a) for a in (vel, var, mask))
        sm1, s, sp1, sp2 = (
            (slice(2, -2), slice(2, -2), slice(1 + n, -2 + n or None)) for n in range(-1, 3)
        )
        dx = dx[np.newaxis, np.newaxis, :-1]
    else:
        raise ValueError("axis must be 0, 1, or 2")
    uCFL = np.abs(velfac * vel[s] * dt_tracer / dx)
    rjp = (var[sp2] - var[sp1]) * mask[sp1]
    rj = (var[sp1] - var[s]) * mask[s]
    rjm = (var[s] - var[sm1]) * mask[sm1]
    cr = _limiter(_calc_cr(rjp, rj, rjm, vel[s]))
    return (
        velfac * vel[s] * (var[sp1] + var[s]) * 0.5
        - np.abs(velfac * vel[s]) * ((1.0 - cr) + uCFL * cr) * rj * 0.5
    )


def _adv_flux_wgrid(adv_fe, adv_fn, adv_ft, var, vs, tau, dt_tracer):
    maskW = vs.maskW
    maskUtr = np.zeros_like(maskW)
    maskUtr[:-1, :, :] = maskW[1:, :, :] * maskW[:-1, :, :]
    adv_fe[...] = 0.0
    adv_fe[1:-2, 2:-2, :] = _adv_superbee(
        vs.u[..., tau], var, maskUtr, vs.dxt, 0, vs.cost, vs.cosu, dt_tracer
    )
    maskVtr = np.zeros_like(maskW)
    maskVtr[:, :-1, :] = maskW[:, 1:, :] * maskW[:, :-1, :]
    adv_fn[...] = 0.0
    adv_fn[2:-2, 1:-2, :] = _adv_superbee(
        vs.v[..., tau], var, maskVtr, vs.dyt, 1, vs.cost, vs.cosu, dt_tracer
    )
    maskWtr = np.zeros_like(maskW)
    maskWtr[:, :, :-1] = maskW[:, :, 1:] * maskW[:, :, :-1]
    adv_ft[...] = 0.0
    adv_ft[2:-2, 2:-2, :-1] = _adv_superbee(
        vs.w[..., tau], var, maskWtr, vs.dzw, 2, vs.cost, vs.cosu, dt_tracer
    )


def integrate_tke(vs):
    """Advance the turbulent kinetic energy: implicit mixing, lateral diffusion, advection."""
    tau, taup1, taum1 = 0, 1, 2
    dt_tracer = dt_mom = 1
    AB_eps, alpha_tke, c_eps, K_h_tke = 0.1, 1.0, 0.7, 2000.0
    tke, dtke, dzt, dzw, kappaM, mxl = vs.tke, vs.dtke, vs.dzt, vs.dzw, vs.kappaM, vs.mxl
    flux_east, flux_north, flux_top = (np.zeros_like(vs.maskU) for _ in range(3))
    sqrttke = np.sqrt(np.maximum(0.0, tke[:, :, :, tau]))
    dt_tke = dt_mom

    ks = vs.kbot[2:-2, 2:-2] - 1
    a_tri, b_tri, c_tri, d_tri, delta = [np.zeros_like(vs.maskU[2:-2, 2:-2]) for _ in range(5)]
    delta[:, :, :-1] = (
        dt_tke / dzt[np.newaxis, np.newaxis, 1:] * alpha_tke * 0.5
        * (kappaM[2:-2, 2:-2, :-1] + kappaM[2:-2, 2:-2, 1:])
    )
    a_tri[:, :, 1:-1] = -delta[:, :, :-2] / dzw[np.newaxis, np.newaxis, 1:-1]
    a_tri[:, :, -1] = -delta[:, :, -2] / (0.5 * dzw[-1])
    b_tri[:, :, 1:-1] = (
        1 + (delta[:, :, 1:-1] + delta[:, :, :-2]) / dzw[np.newaxis, np.newaxis, 1:-1]
        + dt_tke * c_eps * sqrttke[2:-2, 2:-2, 1:-1] / mxl[2:-2, 2:-2, 1:-1]
    )
    b_tri[:, :, -1] = (
        1 + delta[:, :, -2] / (0.5 * dzw[-1])
        + dt_tke * c_eps / mxl[2:-2, 2:-2, -1] * sqrttke[2:-2, 2:-2, -1]
    )
    b_tri_edge = (
        1 + delta / dzw[np.newaxis, np.newaxis, :]
        + dt_tke * c_eps / mxl[2:-2, 2:-2, :] * sqrttke[2:-2, 2:-2, :]
    )
    c_tri[:, :, :-1] = -delta[:, :, :-1] / dzw[np.newaxis, np.newaxis, :-1]
    d_tri[...] = tke[2:-2, 2:-2, :, tau] + dt_tke * vs.forc[2:-2, 2:-2, :]
    d_tri[:, :, -1] += dt_tke * vs.forc_tke_surface[2:-2, 2:-2] / (0.5 * dzw[-1])
    sol, water_mask = _solve_implicit(ks, a_tri, b_tri, c_tri, d_tri, b_edge=b_tri_edge)
    tke[2:-2, 2:-2, :, taup1] = np.where(water_mask, sol, tke[2:-2, 2:-2, :, taup1])

    # A surface density flux may drain more energy than the top cell holds.
    tke_surf_corr = np.zeros(vs.maskU.shape[:2])
    mask = tke[2:-2, 2:-2, -1, taup1] < 0.0
    tke_surf_corr[2:-2, 2:-2] = np.where(
        mask, -tke[2:-2, 2:-2, -1, taup1] * 0.5 * dzw[-1] / dt_tke, 0.0
    )
    tke[2:-2, 2:-2, -1, taup1] = np.maximum(0.0, tke[2:-2, 2:-2, -1, taup1])

    cost, cosu = vs.cost[np.newaxis, :, np.newaxis], vs.cosu[np.newaxis, :, np.newaxis]
    flux_east[:-1, :, :] = (
        K_h_tke * (tke[1:, :, :, tau] - tke[:-1, :, :, tau])
        / (cost * vs.dxu[:-1, np.newaxis, np.newaxis]) * vs.maskU[:-1, :, :]
    )
    flux_east[-1, :, :] = 0.0
    flux_north[:, :-1, :] = (
        K_h_tke * (tke[:, 1:, :, tau] - tke[:, :-1, :, tau])
        / vs.dyu[np.newaxis, :-1, np.newaxis] * vs.maskV[:, :-1, :] * cosu[:, :-1]
    )
    flux_north[:, -1, :] = 0.0

    def divergence():
        return vs.maskW[2:-2, 2:-2, :] * (
            (flux_east[2:-2, 2:-2, :] - flux_east[1:-3, 2:-2, :])
            / (cost[:, 2:-2] * vs.dxt[2:-2, np.newaxis, np.newaxis])
            + (flux_north[2:-2, 2:-2, :] - flux_north[2:-2, 1:-3, :])
            / (cost[:, 2:-2] * vs.dyt[np.newaxis, 2:-2, np.newaxis])
        )

    tke[2:-2, 2:-2, :, taup1] += dt_tke * divergence()
    _adv_flux_wgrid(flux_east, flux_north, flux_top, tke[:, :, :, tau], vs, tau, dt_tracer)
    dtke[2:-2, 2:-2, :, tau] = -divergence()
    dtke[:, :, 0, tau] += -flux_top[:, :, 0] / dzw[0]
    dtke[:, :, 1:-1, tau] += -(flux_top[:, :, 1:-1] - flux_top[:, :, :-2]) / dzw[1:-1]
    dtke[:, :, -1, tau] += -(flux_top[:, :, -1] - flux_top[:, :, -2]) / (0.5 * dzw[-1])
    tke[:, :, :, taup1] += dt_tracer * (
        (1.5 + AB_eps) * dtke[:, :, :, tau] - (0.5 + AB_eps) * dtke[:, :, :, taum1]
    )
    return tke, dtke, tke_surf_corr


def _state(seed, full, scale):
    rng = np.random.default_rng(seed)
    nx, ny, nz = shape = size(full, scale, 3, 7), size(full - 9, scale, 3, 6), size(40, scale, 3)
    vs = SimpleNamespace(kbot=rng.integers(0, nz, (nx, ny)))
    for name in ("maskT", "maskU", "maskV", "maskW"):
        setattr(vs, name, (rng.random(shape) < 0.8).astype(float))
    for names, n in (("dxt dxu", nx), ("dyt dyu", ny), ("dzt dzw", nz)):
        for name in names.split():
            setattr(vs, name, rng.uniform(50, 100, n))
    vs.cost, vs.cosu = rng.uniform(0.5, 1, (2, ny)).copy()
    return rng, shape, vs


def integrate_tke_inputs(scale):
    rng, shape, vs = _state(40, 80, scale)
    vs.u, vs.v, vs.w, vs.tke, vs.dtke = (rng.normal(size=(*shape, 3)) for _ in range(5))
    vs.kappaM, vs.mxl, vs.forc = (rng.uniform(0.5, 2, shape) for _ in range(3))
    vs.forc_tke_surface = rng.normal(size=shape[:2])
    return (vs,)


def _get_drhodT(salt, temp, p):
    rho0, z0, theta0 = 1024.0, 0.0, 283.0 - 273.15
    grav, betaT, betaTs, gammas = 9.81, 1.67e-4, 1e-5, 1.1e-8
    zz = -p - z0
    thetas = temp - theta0
    return -(betaTs * thetas + betaT * (1 - gammas * grav * zz * rho0)) * rho0


def _get_drhodS(salt, temp, p):
    return 0.78e-3 * 1024.0 * np.ones_like(temp)


def _dm_taper(sx, iso_slopec=1e-3, iso_dslope=1e-3):
    return 0.5 * (1.0 + np.tanh((-np.abs(sx) + iso_slopec) / iso_dslope))


def isoneutral_diffusion_pre(vs):
    """Slopes and mixing tensor of isopycnal diffusion (Griffies et al. 1998)."""
    epsln, K_iso_steep, tau = 1e-20, 50.0, 0
    nx = np.newaxis
    maskT, maskU, maskV, maskW = vs.maskT, vs.maskU, vs.maskV, vs.maskW
    dxt, dxu, dyt, dyu, dzt, dzw = vs.dxt, vs.dxu, vs.dyt, vs.dyu, vs.dzt, vs.dzw
    cost, cosu, K_iso = vs.cost, vs.cosu, vs.K_iso
    salt, temp = vs.salt[:, :, :, tau], vs.temp[:, :, :, tau]

    drdT = maskT * _get_drhodT(salt, temp, np.abs(vs.zt))
    drdS = maskT * _get_drhodS(salt, temp, np.abs(vs.zt))

    grad = {}
    for name, tr in {"T": temp, "S": salt}.items():
        ddx, ddy, ddz = np.zeros_like(vs.K_11), np.zeros_like(vs.K_11), np.zeros_like(vs.K_11)
        ddz[:, :, :-1] = maskW[:, :, :-1] * (tr[:, :, 1:] - tr[:, :, :-1]) / dzw[nx, nx, :-1]
        ddx[:-1, :, :] = (
            maskU[:-1, :, :] * (tr[1:, :, :] - tr[:-1, :, :]) / (dxu[:-1, nx, nx] * cost[nx, :, nx])
        )
        ddy[:, :-1, :] = maskV[:, :-1, :] * (tr[:, 1:, :] - tr[:, :-1, :]) / dyu[nx, :-1, nx]
        grad[name] = ddx, ddy, ddz
    (dTdx, dTdy, dTdz), (dSdx, dSdy, dSdz) = grad["T"], grad["S"]

    # East faces of the T cells.
    diffloc = np.zeros_like(vs.K_11)
    diffloc[1:-2, 2:-2, 1:] = 0.25 * (
        K_iso[1:-2, 2:-2, 1:] + K_iso[1:-2, 2:-2, :-1]
        + K_iso[2:-1, 2:-2, 1:] + K_iso[2:-1, 2:-2, :-1]
    )
    diffloc[1:-2, 2:-2, 0] = 0.5 * (K_iso[1:-2, 2:-2, 0] + K_iso[2:-1, 2:-2, 0])
    sumz = np.zeros_like(vs.K_11)[1:-2, 2:-2]
    for kr in range(2):
        ki = 0 if kr == 1 else 1
        for ip in range(2):
            drodxe = (
                drdT[1 + ip : -2 + ip, 2:-2, ki:] * dTdx[1:-2, 2:-2, ki:]
                + drdS[1 + ip : -2 + ip, 2:-2, ki:] * dSdx[1:-2, 2:-2, ki:]
            )
            drodze = (
                drdT[1 + ip : -2 + ip, 2:-2, ki:] * dTdz[1 + ip : -2 + ip, 2:-2, : -1 + kr or None]
                + drdS[1 + ip : -2 + ip, 2:-2, ki:]
                * dSdz[1 + ip : -2 + ip, 2:-2, : -1 + kr or None]
            )
            sxe = -drodxe / (np.minimum(0.0, drodze) - epsln)
            taper = _dm_taper(sxe)
            sumz[:, :, ki:] += (
                dzw[nx, nx, : -1 + kr or None] * maskU[1:-2, 2:-2, ki:]
                * np.maximum(K_iso_steep, diffloc[1:-2, 2:-2, ki:] * taper)
            )
            vs.Ai_ez[1:-2, 2:-2, ki:, ip, kr] = taper * sxe * maskU[1:-2, 2:-2, ki:]
    vs.K_11[1:-2, 2:-2, :] = sumz / (4.0 * dzt[nx, nx, :])

    # North faces.
    diffloc[...] = 0
    diffloc[2:-2, 1:-2, 1:] = 0.25 * (
        K_iso[2:-2, 1:-2, 1:] + K_iso[2:-2, 1:-2, :-1]
        + K_iso[2:-2, 2:-1, 1:] + K_iso[2:-2, 2:-1, :-1]
    )
    diffloc[2:-2, 1:-2, 0] = 0.5 * (K_iso[2:-2, 1:-2, 0] + K_iso[2:-2, 2:-1, 0])
    sumz = np.zeros_like(vs.K_11)[2:-2, 1:-2]
    for kr in range(2):
        ki = 0 if kr == 1 else 1
        for jp in range(2):
            drodyn = (
                drdT[2:-2, 1 + jp : -2 + jp, ki:] * dTdy[2:-2, 1:-2, ki:]
                + drdS[2:-2, 1 + jp : -2 + jp, ki:] * dSdy[2:-2, 1:-2, ki:]
            )
            drodzn = (
                drdT[2:-2, 1 + jp : -2 + jp, ki:] * dTdz[2:-2, 1 + jp : -2 + jp, : -1 + kr or None]
                + drdS[2:-2, 1 + jp : -2 + jp, ki:]
                * dSdz[2:-2, 1 + jp : -2 + jp, : -1 + kr or None]
            )
            syn = -drodyn / (np.minimum(0.0, drodzn) - epsln)
            taper = _dm_taper(syn)
            sumz[:, :, ki:] += (
                dzw[nx, nx, : -1 + kr or None] * maskV[2:-2, 1:-2, ki:]
                * np.maximum(K_iso_steep, diffloc[2:-2, 1:-2, ki:] * taper)
            )
            vs.Ai_nz[2:-2, 1:-2, ki:, jp, kr] = taper * syn * maskV[2:-2, 1:-2, ki:]
    vs.K_22[2:-2, 1:-2, :] = sumz / (4.0 * dzt[nx, nx, :])

    # Top faces.
    sumx = np.zeros_like(vs.K_11)[2:-2, 2:-2, :-1]
    sumy = np.zeros_like(vs.K_11)[2:-2, 2:-2, :-1]
    for kr in range(2):
        level = np.s_[kr : -1 + kr or None]
        drodzb = (
            drdT[2:-2, 2:-2, level] * dTdz[2:-2, 2:-2, :-1]
            + drdS[2:-2, 2:-2, level] * dSdz[2:-2, 2:-2, :-1]
        )
        for ip in range(2):
            drodxb = (
                drdT[2:-2, 2:-2, level] * dTdx[1 + ip : -3 + ip, 2:-2, level]
                + drdS[2:-2, 2:-2, level] * dSdx[1 + ip : -3 + ip, 2:-2, level]
            )
            sxb = -drodxb / (np.minimum(0.0, drodzb) - epsln)
            taper = _dm_taper(sxb)
            sumx += (
                dxu[1 + ip : -3 + ip, nx, nx] * K_iso[2:-2, 2:-2, :-1] * taper * sxb**2
                * maskW[2:-2, 2:-2, :-1]
            )
            vs.Ai_bx[2:-2, 2:-2, :-1, ip, kr] = taper * sxb * maskW[2:-2, 2:-2, :-1]
        for jp in range(2):
            facty = cosu[1 + jp : -3 + jp] * dyu[1 + jp : -3 + jp]
            drodyb = (
                drdT[2:-2, 2:-2, level] * dTdy[2:-2, 1 + jp : -3 + jp, level]
                + drdS[2:-2, 2:-2, level] * dSdy[2:-2, 1 + jp : -3 + jp, level]
            )
            syb = -drodyb / (np.minimum(0.0, drodzb) - epsln)
            taper = _dm_taper(syb)
            sumy += (
                facty[nx, :, nx] * K_iso[2:-2, 2:-2, :-1] * taper * syb**2 * maskW[2:-2, 2:-2, :-1]
            )
            vs.Ai_by[2:-2, 2:-2, :-1, jp, kr] = taper * syb * maskW[2:-2, 2:-2, :-1]
    vs.K_33[2:-2, 2:-2, :-1] = sumx / (4 * dxt[2:-2, nx, nx]) + sumy / (
        4 * dyt[nx, 2:-2, nx] * cost[nx, 2:-2, nx]
    )
    vs.K_33[2:-2, 2:-2, -1] = 0.0


def isoneutral_diffusion_pre_inputs(scale):
    rng, shape, vs = _state(41, 64, scale)
    vs.zt = -np.cumsum(vs.dzt)[::-1]
    vs.temp = 15 + vs.zt[:, None] / 200 + rng.normal(0, 1e-3, (*shape, 3))
    vs.salt = 35 + rng.normal(0, 1e-4, (*shape, 3))
    vs.K_iso = rng.uniform(500, 1500, shape)
    vs.K_11, vs.K_22, vs.K_33 = (np.zeros(shape) for _ in range(3))
    vs.Ai_ez, vs.Ai_nz, vs.Ai_bx, vs.Ai_by = (np.zeros((*shape, 2, 2)) for _ in range(4))
    return (vs,)


WORKLOADS = [
    (integrate_tke, integrate_tke_inputs),
    (isoneutral_diffusion_pre, isoneutral_diffusion_pre_inputs),
]
