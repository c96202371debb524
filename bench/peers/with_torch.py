"""torch.compile, for static shapes. Ports get tensors that share the arrays' memory.

It takes straight-line NumPy as it stands. It would unroll every loop, so a port of a program
compiles one step and leaves the loop to Python.
"""

import math
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from bench.contenders import Entry, Refused, cores
from bench.peers.porting import Ports
from bench.suite import Workload
from bench.workloads import programs

torch.set_num_threads(cores())
torch.set_grad_enabled(False)

PORTS = port = Ports()
compiled = torch.compile(fullgraph=True, dynamic=False)
compiled(lambda a: a + 1)(torch.ones(2))  # loads its compiler, so no one workload pays for that


def prepare(workload: Workload, args: tuple[Any, ...]) -> Entry:
    if workload.name in PORTS:
        return Entry(PORTS[workload.name], _as_tensors, port=True)
    if workload.group != "fused":
        raise Refused("no port")
    return Entry(compiled(workload.function))


def _as_tensors(args):
    return tree_map_only(np.ndarray, torch.from_numpy, args)


@port
@compiled
def column_zscore(x):
    std, mean = torch.std_mean(x, dim=0)
    std = torch.where(std < 1e-12, 1.0, std)
    return (x - mean) / std, mean, std


def _around(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]


@compiled
def _wave_step(prev, cur, c2, source, strength):
    here = cur[1:-1, 1:-1]
    inner = 2 * here - prev[1:-1, 1:-1] + c2 * (_around(cur) - 4 * here) + source * strength
    new = functional.pad(torch.cat((inner, inner[-1:])), (1, 1, 1, 0))
    return new, new[2, ::4].clone()


@port
def wave_2d(velocity, nt, dx, dt, f0=18.0):
    nz, nx = velocity.shape
    c2 = (velocity[1:-1, 1:-1] * dt / dx) ** 2
    source = torch.zeros(c2.shape, dtype=torch.bool)
    source[nz // 4 - 1, nx // 2 - 1] = True
    arg = (math.pi * f0 * (torch.arange(nt, dtype=torch.float64) * dt - 1 / f0)) ** 2
    prev, cur, record = torch.zeros_like(velocity), torch.zeros_like(velocity), []
    for strength in (1 - 2 * arg) * torch.exp(-arg):
        prev, (cur, row) = cur, _wave_step(prev, cur, c2, source, strength)
        record.append(row)
    return cur, torch.stack(record)


@compiled
def _jacobi_step(old, rho, h, diag):
    inner = (_around(old) + h**2 * rho[1:-1, 1:-1]) / diag
    phi = functional.pad(torch.cat((inner, inner[:, -1:]), dim=1), (1, 0, 1, 1))
    return phi, (phi - old).abs().max() / phi.abs().max()


@port
def poisson_jacobi(rho, h, debye, tol=1e-5):
    phi, err, niter = torch.zeros_like(rho), math.inf, 0
    while float(err) > tol:
        phi, err = _jacobi_step(phi, rho, h, 4.0 + (h / debye) ** 2)
        niter += 1
    return phi, niter


@compiled
def _lattice_step(f, solid, tau):
    directions = list(zip(programs.CX, programs.CY, programs.WEIGHTS, strict=True))
    f = torch.stack([f[q].roll((cy, cx), (0, 1)) for q, (cx, cy, _) in enumerate(directions)])
    rho = sum(f)
    ux = sum(cx * f[q] for q, cx in enumerate(programs.CX) if cx) / rho
    uy = sum(cy * f[q] for q, cy in enumerate(programs.CY) if cy) / rho
    new = []
    for q, (cx, cy, w) in enumerate(directions):
        cu = 3 * (cx * ux + cy * uy)
        feq = w * rho * (1 + cu + cu**2 / 2 - 1.5 * (ux**2 + uy**2))
        new.append(torch.where(solid, f[programs.OPPOSITE[q]], f[q] + (feq - f[q]) / tau))
    return torch.stack(new), rho, ux, uy


@port
def lattice_boltzmann(f, solid, tau, nsteps):
    state = f
    for _ in range(nsteps):
        state, rho, ux, uy = _lattice_step(state, solid, tau)
    f.copy_(state)
    return rho, ux.masked_fill_(solid, 0), uy.masked_fill_(solid, 0)


@compiled
def _escape_steps(re, im, counts, x, y, steps):
    for _ in range(steps):  # a point that has escaped never comes back
        re, im = re * re - im * im + x, 2 * re * im + y
        counts = counts + (re * re + im * im <= 4)
    return re, im, counts


@port
def escape_time(xmin, xmax, ymin, ymax, width, height, max_iter=50):
    x = torch.linspace(xmin, xmax, width, dtype=torch.float64)
    y = torch.linspace(ymin, ymax, height, dtype=torch.float64)[:, None]
    re, im = x.new_zeros(height, width), x.new_zeros(height, width)
    counts, steps = torch.zeros_like(re, dtype=torch.int32), math.gcd(max_iter, 5)
    for _ in range(max_iter // steps):
        re, im, counts = _escape_steps(re, im, counts, x, y, steps)
    return counts


@port
@compiled
def binned_profile(r, value, edges, min_count=3):
    def mask():
        return (value != -999) & (r >= edges[:-1, None]) & (r < edges[1:, None])

    n = mask().sum(dim=1)
    mean = torch.where(mask(), value, 0).sum(dim=1) / n
    sem = (torch.where(mask(), (value - mean[:, None]) ** 2, 0).sum(dim=1) / (n - 1) / n).sqrt()
    return torch.where(n < min_count, 0, mean), torch.where(n < min_count, 0, sem), n


@compiled
def _gravity(pos, mass, softening):
    offsets = [row - row[:, None] for row in pos]
    pull = mass * torch.rsqrt(sum(d**2 for d in offsets) + softening**2) ** 3
    return torch.stack([(d * pull).sum(dim=1) for d in offsets])


@compiled
def _total_energy(pos, vel, mass, softening):
    r = (((pos[:, None] - pos[:, :, None]) ** 2).sum(dim=0) + softening**2).sqrt()
    return 0.5 * (mass * vel**2).sum() - torch.triu(mass[:, None] * mass / r, 1).sum()


@port
def nbody_leapfrog(pos, vel, mass, dt, nsteps, softening=0.1):
    pos, vel = pos.T.contiguous(), (vel - mass @ vel / mass.sum()).T.contiguous()
    acc = _gravity(pos, mass, softening)
    for _ in range(nsteps):
        pos.add_(vel.add_(acc, alpha=0.5 * dt), alpha=dt)
        acc = _gravity(pos, mass, softening)
        vel.add_(acc, alpha=0.5 * dt)
    return torch.cat((pos, vel)).T, _total_energy(pos, vel, mass, softening)


@port
@compiled
def mlp_forward(x, y, params):
    hidden = torch.relu(x @ params["W1"] + params["b1"])
    logp = torch.log_softmax(hidden @ params["W2"] + params["b2"], dim=1)
    return logp, functional.nll_loss(logp, y)


@port
@compiled
def conv2d_direct(x, w, bias, stride=1, pad=1):
    return functional.conv2d(x, w.flip(2, 3), bias, stride, pad)


@compiled
def _descend(x, r, p, rs, stiffness):
    ap = (1 + 4 * stiffness) * p - stiffness * _around(functional.pad(p, (1, 1, 1, 1)))
    alpha = rs / (p * ap).sum()
    r = r - alpha * ap
    rs_new = (r * r).sum()
    return x + alpha * p, r, r + rs_new / rs * p, rs_new


@port
def conjugate_gradient(b, stiffness, rtol=1e-11, maxiter=1000):
    x, r, p, rs = torch.zeros_like(b), b, b.clone(), (b * b).sum()
    enough = rtol * math.sqrt(rs)
    for k in range(maxiter):
        x, r, p, rs = _descend(x, r, p, rs, stiffness)
        if math.sqrt(rs) < enough:
            return x, k + 1
    raise RuntimeError("no convergence")


@compiled
def _relax(dist, column, row):
    torch.minimum(dist, column[:, None] + row, out=dist)


@port
def shortest_paths(dist):
    dist.fill_diagonal_(0)
    for k in range(len(dist)):
        _relax(dist, dist[:, k].clone(), dist[k].clone())
    return dist


@compiled
def _generation(board):
    padded = torch.cat((board[:, -1:], board, board[:, :1]), dim=1)
    padded = torch.cat((padded[-1:], padded, padded[:1]))
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    around = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] - board
    board = ((around | board) == 3).to(torch.uint8)
    return board, board.sum()


@port
def game_of_life(board, generations):
    population = []
    for _ in range(generations):
        board, alive = _generation(board)
        population.append(alive)
    return board, torch.stack(population)
