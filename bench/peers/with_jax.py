"""jax.jit, with 64-bit types on. Its arrays are converted beforehand and each call is waited for.

JAX refuses any call to NumPy on its arrays, so the simplest port is `jax.numpy` in place of `np`.
Arguments that are neither arrays nor floats are static.
"""

import math
from dataclasses import astuple
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bench.contenders import Entry
from bench.peers.porting import Ports, with_globals
from bench.suite import Workload
from bench.workloads import fused, programs

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.tree_util.register_pytree_node(
    programs.OceanParams,
    lambda p: ((), astuple(p)),
    lambda fields, _: programs.OceanParams(*fields),
)

PORTS = port = Ports()

# The arguments that a workload writes to. They are donated, and its port returns its result
# followed by their new values.
_WRITES = {
    "heat_step_3d": (1,),
    "adam_step": (0, 2, 3),
    "lattice_boltzmann": (0,),
    "particle_in_cell": (0, 1),
    "shortest_paths": (0,),
    "ocean_step": (0, 1, 2),
}


def prepare(workload: Workload, args: tuple[Any, ...]) -> Entry:
    static = [k for k, arg in enumerate(args) if isinstance(arg, int) or callable(arg)]
    writes = _WRITES.get(workload.name, ())
    source = PORTS.get(workload.name, workload.function)
    function = jax.jit(source, static_argnums=static, donate_argnums=writes)

    def convert(args):
        moved = [a if k in static else jax.tree.map(jnp.array, a) for k, a in enumerate(args)]
        return jax.block_until_ready(moved)

    def collect(result, args):
        if not writes:
            return result
        for k, value in zip(writes, result[1:], strict=True):
            args[k][...] = value
        return args[0] if workload.name == "shortest_paths" else result[0]

    def call(*args):
        return jax.block_until_ready(function(*args))

    return Entry(call, convert, collect, port=workload.name in PORTS)


def _on_jax(function):
    return with_globals(function, np=jnp, sqrt=jnp.sqrt, zeros=jnp.zeros)


for _function in (
    fused.black_scholes,
    fused.haversine_matrix,
    fused.equation_of_state,
    fused.gelu,
    fused.softmax,
    fused.layer_norm,
    fused.kmeans_assign,
    fused.oscillator_rhs,
):
    port(_on_jax(_function))


@port
def column_zscore(x):
    mean, std = x.mean(axis=0), x.std(axis=0, ddof=1)
    std = jnp.where(std < 1e-12, 1.0, std)
    return (x - mean) / std, mean, std


@port
def gray_gamma(img):
    return _on_jax(fused.gray_gamma)(img.astype(float))  # uint8 / 255.0 would be float32


@port
def unsharp_mask(img, amount=1.5):
    bx = (img[:, :-4] + 4 * img[:, 1:-3] + 6 * img[:, 2:-2] + 4 * img[:, 3:-1] + img[:, 4:]) / 16
    blur = (bx[:-4] + 4 * bx[1:-3] + 6 * bx[2:-2] + 4 * bx[3:-1] + bx[4:]) / 16
    detail = jnp.pad(img[2:-2, 2:-2] - blur, ((2, 2), (2, 2), (0, 0)))
    return (img + amount * detail).clip(0, 1)


port(_on_jax(fused.edges_and_corners))


@port
def heat_step_3d(t, new, kappa, dt, dx, dy, dz):
    here = t[1:-1, 1:-1, 1:-1]
    curvature = (
        (t[2:, 1:-1, 1:-1] - 2 * here + t[:-2, 1:-1, 1:-1]) / dx**2
        + (t[1:-1, 2:, 1:-1] - 2 * here + t[1:-1, :-2, 1:-1]) / dy**2
        + (t[1:-1, 1:-1, 2:] - 2 * here + t[1:-1, 1:-1, :-2]) / dz**2
    )
    return None, new.at[1:-1, 1:-1, 1:-1].set(here + kappa * dt * curvature)


@port
def adam_step(param, grad, m, v, t, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
    beta1, beta2 = betas
    m, v = beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad**2
    return None, param - lr * m / (1 - beta1**t) / (jnp.sqrt(v / (1 - beta2**t)) + eps), m, v


def _around(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]


@port
def wave_2d(velocity, nt, dx, dt, f0=18.0):
    nz, nx = velocity.shape
    c2 = (velocity[1:-1, 1:-1] * dt / dx) ** 2

    def step(fields, it):
        prev, cur = fields
        here = cur[1:-1, 1:-1]
        new = jnp.pad(2 * here - prev[1:-1, 1:-1] + c2 * (_around(cur) - 4 * here), 1)
        arg = (math.pi * f0 * (it * dt - 1 / f0)) ** 2
        new = new.at[nz // 4, nx // 2].add((1 - 2 * arg) * jnp.exp(-arg))
        new = new.at[-1].set(new[-2])
        return (cur, new), new[2, ::4]

    (_, cur), record = lax.scan(step, (jnp.zeros((nz, nx)),) * 2, jnp.arange(nt))
    return cur, record


@port
def poisson_jacobi(rho, h, debye, tol=1e-5):
    def step(state):
        old, _, niter = state
        phi = jnp.pad((_around(old) + h**2 * rho[1:-1, 1:-1]) / (4.0 + (h / debye) ** 2), 1)
        phi = phi.at[:, -1].set(phi[:, -2])
        return phi, abs(phi - old).max() / abs(phi).max(), niter + 1

    phi, _, niter = lax.while_loop(lambda s: s[1] > tol, step, (jnp.zeros_like(rho), jnp.inf, 0))
    return phi, niter


@port
def lattice_boltzmann(f, solid, tau, nsteps):
    directions = list(zip(programs.CX, programs.CY, programs.WEIGHTS, strict=True))

    def step(_, state):
        f = [jnp.roll(state[0][q], (cy, cx), (0, 1)) for q, (cx, cy, _) in enumerate(directions)]
        rho = sum(f)
        ux = sum(cx * f[q] for q, cx in enumerate(programs.CX) if cx) / rho
        uy = sum(cy * f[q] for q, cy in enumerate(programs.CY) if cy) / rho
        new = []
        for q, (cx, cy, w) in enumerate(directions):
            cu = 3 * (cx * ux + cy * uy)
            feq = w * rho * (1 + cu + cu**2 / 2 - 1.5 * (ux**2 + uy**2))
            new.append(jnp.where(solid, f[programs.OPPOSITE[q]], f[q] + (feq - f[q]) / tau))
        return new, rho, ux, uy

    f, rho, ux, uy = lax.fori_loop(0, nsteps, step, (list(f), f[0], f[0], f[0]))
    return (rho, jnp.where(solid, 0, ux), jnp.where(solid, 0, uy)), jnp.stack(f)


@port
def thomas_batched(a, b, c, d):
    def eliminate(above, row):
        (a, b, c, d), (c_above, d_above) = row, above
        pivot = b - a * c_above
        return ((c / pivot, (d - a * d_above) / pivot),) * 2

    def substitute(below, row):
        return (row[1] - row[0] * below,) * 2

    zero = jnp.zeros(d.shape[:-1])
    _, rows = lax.scan(eliminate, (zero, zero), [jnp.moveaxis(v, -1, 0) for v in (a, b, c, d)])
    return jnp.moveaxis(lax.scan(substitute, zero, rows, reverse=True)[1], 0, -1)


@port
def escape_time(xmin, xmax, ymin, ymax, width, height, max_iter=50):
    x, y = jnp.linspace(xmin, xmax, width), jnp.linspace(ymin, ymax, height)[:, None]

    def step(_, state):
        re, im, inside, counts = state
        re, im = re * re - im * im + x, 2 * re * im + y
        inside &= re * re + im * im <= 4
        return re, im, inside, counts + inside

    zero = jnp.zeros((height, width))
    return lax.fori_loop(0, max_iter, step, (zero, zero, zero == 0, zero.astype(jnp.int32)))[3]


@port
def binned_profile(r, value, edges, min_count=3):
    def one_bin(bounds):
        mask = (value != -999) & (r >= bounds[0]) & (r < bounds[1])
        n = mask.sum()
        mean = value.sum(where=mask) / n
        sem = jnp.sqrt(((value - mean) ** 2).sum(where=mask) / (n - 1) / n)
        return jnp.where(n < min_count, 0, mean), jnp.where(n < min_count, 0, sem), n

    return lax.map(one_bin, (edges[:-1], edges[1:]))


@port
def csr_matvec(data, indices, indptr, x):
    n = indptr.size - 1
    rows = jnp.repeat(jnp.arange(n), jnp.diff(indptr), total_repeat_length=data.size)
    return jax.ops.segment_sum(data * x[indices], rows, n, indices_are_sorted=True)


@port
def particle_in_cell(x, v, ncells, length, dt, nsteps):
    dx = length / ncells

    def step(state, _):
        x, v, _ = state
        cell = jnp.floor(x / dx)
        frac, left = x / dx - cell, cell.astype(jnp.int32) % ncells
        right = (left + 1) % ncells
        charge = 1 - ncells / x.size * jnp.zeros(ncells).at[left].add(1 - frac).at[right].add(frac)
        field = (jnp.cumsum(charge) - 0.5 * charge) * dx
        field -= field.mean()
        v -= dt * (field[left] * (1 - frac) + field[right] * frac)
        return ((x + v * dt) % length, v, field), 0.5 * jnp.mean(v**2)

    (x, v, field), kinetic = lax.scan(step, (x, v, jnp.zeros(ncells)), length=nsteps)
    return (field, kinetic), x, v


@port
def nbody_leapfrog(pos, vel, mass, dt, nsteps, softening=0.1):
    def gravity(pos):
        offsets = [pos[:, k] - pos[:, k, None] for k in range(3)]
        pull = mass * lax.rsqrt(sum(d**2 for d in offsets) + softening**2) ** 3
        return jnp.stack([(d * pull).sum(axis=1) for d in offsets], axis=1)

    def step(_, state):
        pos, vel, acc = state
        vel += 0.5 * dt * acc
        pos += dt * vel
        acc = gravity(pos)
        return pos, vel + 0.5 * dt * acc, acc

    vel -= jnp.average(vel, axis=0, weights=mass)
    pos, vel, _ = lax.fori_loop(0, nsteps, step, (pos, vel, gravity(pos)))
    energy = _on_jax(programs._total_energy)(pos, vel, mass, softening=softening)
    return jnp.hstack((pos, vel)), energy


def _running(combine, rows, first, reverse=False):
    def step(so_far, row):
        return (combine(so_far, row),) * 2

    return lax.scan(step, first, rows, reverse=reverse)[1]


@port
def ema_drawdown(prices, fast=12, slow=48, cost=2e-4):
    def ema(alpha):
        return _running(lambda mean, price: alpha * price + (1 - alpha) * mean, prices, prices[0])

    signal = jnp.tanh(50 * (ema(2 / (fast + 1)) / ema(2 / (slow + 1)) - 1))
    position = 0.5 * signal.at[1:].add(signal[:-1])
    pnl = position[:-1] * jnp.diff(jnp.log(prices), axis=0) - cost * abs(jnp.diff(position, axis=0))
    equity = jnp.exp(_running(jnp.add, pnl, jnp.zeros_like(pnl[0])))
    peak = _running(jnp.maximum, equity, equity[0])
    ahead = _running(jnp.maximum, equity, equity[-1], reverse=True)
    return equity, (1 - equity / peak).max(axis=0), (ahead / equity - 1).max(axis=0)


@port
def mlp_forward(x, y, params):
    hidden = jax.nn.relu(x @ params["W1"] + params["b1"])
    logp = jax.nn.log_softmax(hidden @ params["W2"] + params["b2"])
    return logp, -logp[jnp.arange(y.size), y].mean()


@port
def conv2d_direct(x, w, bias, stride=1, pad=1):
    out = lax.conv_general_dilated(x, w[:, :, ::-1, ::-1], (stride, stride), [(pad, pad)] * 2)
    return out + bias[:, None, None]


@port
def conjugate_gradient(b, stiffness, rtol=1e-11, maxiter=1000):
    def step(state):
        x, r, p, rs, k = state
        ap = (1 + 4 * stiffness) * p - stiffness * _around(jnp.pad(p, 1))
        alpha = rs / jnp.vdot(p, ap)
        r -= alpha * ap
        rs_new = jnp.vdot(r, r)
        return x + alpha * p, r, r + rs_new / rs * p, rs_new, k + 1

    def unfinished(state):
        return (jnp.sqrt(state[3]) >= enough) & (state[4] < maxiter)

    enough = rtol * jnp.linalg.norm(b)
    x, *_, k = lax.while_loop(unfinished, step, (jnp.zeros_like(b), b, b, jnp.vdot(b, b), 0))
    return x, k


@port
def shortest_paths(dist):
    dist = jnp.fill_diagonal(dist, 0, inplace=False)
    return None, lax.fori_loop(
        0, len(dist), lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), dist
    )


@port
def game_of_life(board, generations):
    def step(board, _):
        padded = jnp.pad(board, 1, mode="wrap")
        rows = padded[:-2] + padded[1:-1] + padded[2:]
        around = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] - board
        board = ((around | board) == 3).astype(jnp.uint8)
        return board, board.sum(dtype=jnp.int32).astype(int)

    return lax.scan(step, board, length=generations)


@port
def rk4(f, y0, t_end, nsteps, args):
    f, h, y0 = with_globals(f, np=jnp, math=jnp), t_end / nsteps, jnp.array(y0, float)

    def step(y, n):
        t = n * h
        k1 = f(t, y, *args)
        k2 = f(t + h / 2, y + h / 2 * k1, *args)
        k3 = f(t + h / 2, y + h / 2 * k2, *args)
        k4 = f(t + h, y + h * k3, *args)
        return (y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4),) * 2

    states = lax.scan(step, y0, jnp.arange(nsteps))[1]
    return jnp.linspace(0, t_end, nsteps + 1), jnp.vstack((y0, states))


@port
def ocean_step(u, v, temp, wet, dz, p):
    east, west, minmod = map(_on_jax, (programs._east, programs._west, programs._minmod))
    _, ny, nx = temp.shape

    def walled(a):
        return jnp.pad(a, ((0, 0), (1, 1), (0, 0)))

    thick = dz[:, None, None]
    mask_u, mask_v = wet & east(wet), walled(wet[:, 1:] & wet[:, :-1])
    u, v, flat = u * mask_u, jnp.where(mask_v, v, 0), jnp.zeros((1, ny, nx))
    div = (u - west(u)) / p.dx + jnp.diff(v, axis=1) / p.dy
    w = jnp.concatenate([-_running(jnp.add, div * thick, flat[0], reverse=True), flat])

    jump = (east(temp) - temp) * mask_u
    slope = minmod(jump, west(jump)) if p.limiter else 0
    flux_x = u * jnp.where(u > 0, temp + 0.5 * slope, east(temp - 0.5 * slope))
    flux_y = walled(v[:, 1:-1] * jnp.where(v[:, 1:-1] > 0, temp[:, :-1], temp[:, 1:]))
    inner = jnp.maximum(w[1:-1], 0) * temp[1:] + jnp.minimum(w[1:-1], 0) * temp[:-1]
    inner += p.kappa_v * jnp.diff(temp, axis=0) / (0.5 * (thick[1:] + thick[:-1])) * wet[1:]
    flux_z = jnp.concatenate([w[:1] * temp[:1], inner, flat])
    dtemp = -(flux_x - west(flux_x)) / p.dx - jnp.diff(flux_y, axis=1) / p.dy
    dtemp += jnp.diff(flux_z, axis=0) / thick

    load = p.g * p.alpha * (temp - 10.0) * wet * thick
    pressure = 0.5 * load - _running(jnp.add, load, flat[0])
    y_face = p.dy * np.arange(ny + 1)
    f_v = (p.f0 + p.beta * (y_face - y_face.mean()))[:, None]
    v_centre, u_centre = 0.5 * (v[:, 1:] + v[:, :-1]), 0.5 * (u + west(u))
    du = 0.25 * (f_v[1:] + f_v[:-1]) * (v_centre + east(v_centre))
    du -= (east(pressure) - pressure) / p.dx
    dv = walled(
        -f_v[1:-1] * 0.5 * (u_centre[:, 1:] + u_centre[:, :-1])
        - jnp.diff(pressure, axis=1) / p.dy
        + p.viscosity * jnp.diff(v, n=2, axis=1) / p.dy**2
    )
    du += p.viscosity * (east(u) - 2 * u + west(u)) / p.dx**2
    dv += p.viscosity * (east(v) - 2 * v + west(v)) / p.dx**2
    du += p.viscosity * jnp.diff(u, n=2, axis=1, prepend=u[:, :1], append=u[:, -1:]) / p.dy**2
    wind = p.wind_stress * np.sin(np.pi * np.linspace(0, 1, ny)[:, None]) ** 2
    du = du.at[0].add(wind / (p.rho0 * dz[0]))
    bottom = mask_u & ~jnp.concatenate((mask_u[1:], flat != 0))
    du -= jnp.where(bottom, p.drag * jnp.sqrt(u**2 + v_centre**2) * u / thick, 0)

    u, v = u + p.dt * du * mask_u, v + p.dt * dv * mask_v
    diagnostics = {
        "transport": (u * thick).sum(axis=(0, 1)) * p.dy,
        "kinetic": 0.5 * p.rho0 * p.dx * p.dy * (u * u * thick).sum(),
        "cfl": jnp.maximum(abs(u).max() / p.dx, abs(v).max() / p.dy) * p.dt,
    }
    return (w, diagnostics), u, v, jnp.where(wet, temp + p.dt * dtemp, temp)
