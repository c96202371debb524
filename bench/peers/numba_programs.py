"""The programs as explicit loops, for numba.

Inner loops count from zero, since an index that might be negative keeps them from being vectorised.
"""

import math

import numpy as np
from numba import prange
from numba.extending import register_jitable

from bench.peers.numba_fused import BLOCKS, block
from bench.peers.porting import Ports
from bench.workloads import programs

port = Ports()
CX, CY = np.array(programs.CX), np.array(programs.CY)
WEIGHTS, OPPOSITE = np.array(programs.WEIGHTS), np.array(programs.OPPOSITE)


@register_jitable
def _around(u, i, j):
    """The sum of the four neighbours of `u[i + 1, j + 1]`."""
    return u[i + 2, j + 1] + u[i, j + 1] + u[i + 1, j + 2] + u[i + 1, j]


@register_jitable
def _wave_row(prev, cur, new, c2, i):
    for j in range(cur.shape[1] - 2):
        here = cur[i + 1, j + 1]
        lap = _around(cur, i, j) - 4 * here
        new[i + 1, j + 1] = 2 * here - prev[i + 1, j + 1] + c2[i + 1, j + 1] * lap


@register_jitable
def _source_and_floor(new, arg, samples):
    nz, nx = new.shape
    new[nz // 4, nx // 2] += (1 - 2 * arg) * math.exp(-arg)
    for j in range(nx):
        new[nz - 1, j] = new[nz - 2, j]
    for j in range(samples.size):
        samples[j] = new[2, 4 * j]


@port
def wave_2d(velocity, nt, dx, dt, f0):
    if velocity.max() * dt / dx > 1 / math.sqrt(2):
        raise ValueError("dt breaks the CFL condition")
    nz, nx = velocity.shape
    c2 = (velocity * dt / dx) ** 2
    prev, cur, new = np.zeros((nz, nx)), np.zeros((nz, nx)), np.zeros((nz, nx))
    record = np.empty((nt, (nx + 3) // 4))
    for it in range(nt):
        for i in prange(nz - 2):
            _wave_row(prev, cur, new, c2, np.int64(i))
        _source_and_floor(new, (math.pi * f0 * (it * dt - 1 / f0)) ** 2, record[it])
        prev, cur, new = cur, new, prev
    return cur, record


@register_jitable
def _jacobi_row(old, phi, rho, h, diag, i):
    change = size = 0.0
    for j in range(old.shape[1] - 2):
        phi[i + 1, j + 1] = value = (_around(old, i, j) + h * h * rho[i + 1, j + 1]) / diag
        change, size = max(change, abs(value - old[i + 1, j + 1])), max(size, abs(value))
    phi[i + 1, -1] = phi[i + 1, -2]
    return change, size


@port
def poisson_jacobi(rho, h, debye, tol):
    diag = 4.0 if debye is None else 4.0 + (h / debye) ** 2
    fields = np.zeros((2, rho.shape[0], rho.shape[1]))
    err, niter = np.inf, 0
    while err > tol:
        old, phi = fields[niter % 2], fields[(niter + 1) % 2]
        change = size = 0.0
        for i in prange(len(rho) - 2):
            row_change, row_size = _jacobi_row(old, phi, rho, h, diag, np.int64(i))
            change = max(change, row_change)
            size = max(size, row_size)
        err = change / size
        niter += 1
        if niter > 100_000:
            raise RuntimeError("no convergence")
    return fields[niter % 2], niter


@register_jitable
def _stream_and_collide(f, new, solid, tau, y, rho, ux, uy):
    _, ny, nx = f.shape
    rho[:], ux[:], uy[:] = 0.0, 0.0, 0.0
    streamed = np.empty((9, nx))
    for q in range(9):
        source, cx, cy, row = f[q, (y - CY[q]) % ny], CX[q], CY[q], streamed[q]
        shifted = source[1 - cx :]
        for x in range(nx - 2):
            row[x + 1] = shifted[x]
        row[0], row[nx - 1] = source[-cx], source[(nx - 1 - cx) % nx]
        for x in range(nx):
            rho[x] += row[x]
            ux[x] += cx * row[x]
            uy[x] += cy * row[x]
    for x in range(nx):
        ux[x] /= rho[x]
        uy[x] /= rho[x]
    for q in range(9):
        row, back, out = streamed[q], streamed[OPPOSITE[q]], new[q, y]
        cx, cy, weight = CX[q], CY[q], WEIGHTS[q]
        for x in range(nx):
            cu = 3 * (cx * ux[x] + cy * uy[x])
            feq = weight * rho[x] * (1 + cu + cu**2 / 2 - 1.5 * (ux[x] ** 2 + uy[x] ** 2))
            relaxed, bounced = row[x] + (feq - row[x]) / tau, back[x]
            out[x] = bounced if solid[x] else relaxed


@port
def lattice_boltzmann(f, solid, tau, nsteps):
    rho, ux, uy = np.empty(solid.shape), np.empty(solid.shape), np.empty(solid.shape)
    spare = np.empty_like(f)
    for step in range(nsteps):
        old, new = (spare, f) if step % 2 else (f, spare)
        for y in prange(len(solid)):
            _stream_and_collide(old, new, solid[y], tau, np.int64(y), rho[y], ux[y], uy[y])
    if nsteps % 2:
        f[:] = spare
    return rho, np.where(solid, 0.0, ux), np.where(solid, 0.0, uy)


@port
def thomas_batched(a, b, c, d):
    rows, columns, n = d.shape
    x = np.empty_like(d)
    for i in prange(rows):
        pivots = np.empty(n)
        for j in range(columns):
            pivots[0], x[i, j, 0] = b[i, j, 0], d[i, j, 0]
            for k in range(n - 1):
                w = a[i, j, k + 1] / pivots[k]
                pivots[k + 1] = b[i, j, k + 1] - w * c[i, j, k]
                x[i, j, k + 1] = d[i, j, k + 1] - w * x[i, j, k]
            x[i, j, n - 1] = last = x[i, j, n - 1] / pivots[n - 1]
            for k in range(n - 2, -1, -1):
                x[i, j, k] = last = (x[i, j, k] - c[i, j, k] * last) * (1 / pivots[k])
    return x


@register_jitable
def _dot(a, b, count):
    total = 0.0
    for k in range(count):
        total += a[k] * b[k]
    return total


@port
def ldl_factor(matrix):
    n = len(matrix)
    lower, d, v = np.eye(n), np.zeros(n), np.empty(n)
    for j in range(n):
        for k in range(j):
            v[k] = lower[j, k] * d[k]
        d[j] = matrix[j, j] - _dot(lower[j], v, j)
        if d[j] <= 0:
            raise np.linalg.LinAlgError("a pivot is not positive")
        for i in prange(j + 1, n):
            lower[i, j] = (matrix[i, j] - _dot(lower[i], v, j)) / d[j]
    return lower, d


@port
def edit_distance(a, b, gap, mismatch):
    n, m = len(a), len(b)
    table, run = np.zeros((n + 1, m + 1), np.int64), np.zeros((n + 1, m + 1), np.int64)
    table[:, 0], table[0] = gap * np.arange(n + 1), gap * np.arange(m + 1)
    longest = 0
    for i in range(n):
        left = table[i + 1, 0]
        for j in range(m):
            same = a[i] == b[j]
            run[i + 1, j + 1] = length = (run[i, j] + 1) * same
            longest = max(longest, length)
            left = min(table[i, j + 1] + gap, table[i, j] + mismatch * (not same), left + gap)
            table[i + 1, j + 1] = left
    return table[n, m], longest


@port
def checksums(data, poly):
    crc, h = 0xFFFF, np.uint64(0xCBF29CE484222325)
    for byte in data:
        h = (h ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        crc ^= np.int64(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ poly if crc & 1 else crc >> 1
    return crc, h


@port
def escape_time(xmin, xmax, ymin, ymax, width, height, max_iter):
    xs, ys = np.linspace(xmin, xmax, width), np.linspace(ymin, ymax, height)
    counts = np.empty((height, width), np.int32)
    for i in prange(height):
        for j in range(width):
            re, im, count = 0.0, 0.0, 0
            while count < max_iter:
                re, im = re * re - im * im + xs[j], 2 * re * im + ys[i]
                if re * re + im * im > 4:
                    break
                count += 1
            counts[i, j] = count
    return counts


@port
def binned_profile(r, value, edges, min_count):
    nbins = len(edges) - 1
    mean, sem, counts = np.zeros(nbins), np.zeros(nbins), np.zeros(nbins, np.int64)
    for i in prange(nbins):
        low, high, n, total, squares = edges[i], edges[i + 1], 0, 0.0, 0.0
        for k in range(r.size):
            inside = (value[k] != -999) & (r[k] >= low) & (r[k] < high)
            n += inside
            total += value[k] * inside
        counts[i] = n
        if n >= min_count:
            mean[i] = centre = total / n
            for k in range(r.size):
                inside = (value[k] != -999) & (r[k] >= low) & (r[k] < high)
                squares += (value[k] - centre) ** 2 * inside
            sem[i] = math.sqrt(squares / (n - 1) / n)
    return mean, sem, counts


@port
def csr_matvec(data, indices, indptr, x):
    y = np.empty(indptr.size - 1)
    for row in prange(y.size):
        total = 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += data[k] * x[np.uint32(indices[k])]
        y[row] = total
    return y


@register_jitable
def _cells(position, dx, ncells):
    left = math.floor(position / dx)
    frac = position / dx - left
    if not 0 <= left < ncells:
        left %= ncells
    return left, left + 1 if left + 1 < ncells else 0, frac


@register_jitable
def _deposit(x, dx, density):
    density[:] = 0.0
    for position in x:
        left, right, frac = _cells(position, dx, density.size)
        density[left] += 1 - frac
        density[right] += frac


@register_jitable
def _field(densities, weight, dx):
    charge = 1 - weight * densities.sum(axis=0)
    field = (np.cumsum(charge) - 0.5 * charge) * dx
    return field - field.mean()


@port
def particle_in_cell(x, v, ncells, length, dt, nsteps):
    dx = length / ncells
    densities, field, kinetic = np.empty((BLOCKS, ncells)), np.empty(ncells), np.empty(nsteps)
    for step in range(nsteps):
        for b in prange(BLOCKS):
            _deposit(x[slice(*block(b, x.size))], dx, densities[b])
        field = _field(densities, ncells / x.size, dx)
        squares = 0.0
        for i in prange(x.size):
            left, right, frac = _cells(x[i], dx, ncells)
            v[i] = speed = v[i] - dt * (field[left] * (1 - frac) + field[right] * frac)
            moved = x[i] + speed * dt
            x[i] = moved - length * np.floor(moved / length)
            squares += speed * speed
        kinetic[step] = 0.5 * squares / x.size
    return field, kinetic


@register_jitable
def _pull(p, mass, softening, i):
    ax = ay = az = 0.0
    for j in range(mass.size):
        dx, dy, dz = p[0, j] - p[0, i], p[1, j] - p[1, i], p[2, j] - p[2, i]
        r2 = dx * dx + dy * dy + dz * dz + softening**2
        pull = mass[j] / (r2 * math.sqrt(r2))
        ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
    return ax, ay, az


@register_jitable
def _advance(value, rate, dt):
    value += dt * rate


@port
def nbody_leapfrog(pos, vel, mass, dt, nsteps, softening):
    p, v, acc = pos.T.copy(), vel.T.copy(), np.empty((3, mass.size))
    for k in range(3):
        v[k] -= _dot(v[k], mass, mass.size) / mass.sum()
    for step in range(nsteps + 1):
        if step:
            _advance(v, acc, 0.5 * dt)
            _advance(p, v, dt)
        for i in prange(mass.size):
            acc[0, i], acc[1, i], acc[2, i] = _pull(p, mass, softening, i)
        if step:
            _advance(v, acc, 0.5 * dt)
    energy = 0.0
    for i in prange(mass.size):
        own = 0.5 * (v[0, i] ** 2 + v[1, i] ** 2 + v[2, i] ** 2)
        for j in range(i):
            r2 = (p[0, j] - p[0, i]) ** 2 + (p[1, j] - p[1, i]) ** 2 + (p[2, j] - p[2, i]) ** 2
            own -= mass[j] / math.sqrt(r2 + softening**2)
        energy += mass[i] * own
    return np.hstack((p.T, v.T)), energy


@port
def ema_drawdown(prices, fast, slow, cost):
    n, m = prices.shape
    equity, drawdown, gain = np.empty((m, n - 1)), np.empty(m), np.empty(m)
    a, b = 2 / (fast + 1), 2 / (slow + 1)
    for j in prange(m):
        quick = lazy = prices[0, j]
        signal = position = total = peak = worst = ahead = best = 0.0
        level = math.log(prices[0, j])
        for t in range(n - 1):
            price = prices[t + 1, j]
            quick, lazy = a * price + (1 - a) * quick, b * price + (1 - b) * lazy
            new_signal, new_level = math.tanh(50 * (quick / lazy - 1)), math.log(price)
            new_position = 0.5 * (signal + new_signal)
            total += position * (new_level - level) - cost * abs(new_position - position)
            signal, level, position = new_signal, new_level, new_position
            equity[j, t] = worth = math.exp(total)
            peak = max(peak, worth)
            worst = max(worst, 1 - worth / peak)
        for t in range(n - 2, -1, -1):
            ahead = max(ahead, equity[j, t])
            best = max(best, ahead / equity[j, t] - 1)
        drawdown[j], gain[j] = worst, best
    return equity.T, drawdown, gain


@port
def mlp_forward(x, y, w1, b1, w2, b2, batch_size):
    logp, loss = np.empty((len(x), b2.size), np.float32), 0.0
    for start in range(0, len(x), batch_size):  # BLAS has the threads
        hidden = x[start : start + batch_size] @ w1
        for i in range(len(hidden)):
            for j in range(b1.size):
                hidden[i, j] = max(hidden[i, j] + b1[j], np.float32(0))
        logits = hidden @ w2
        for i in range(len(logits)):
            row, top, total = logp[start + i], np.float32(-np.inf), np.float32(0)
            for j in range(b2.size):
                row[j] = logits[i, j] + b2[j]
                top = max(top, row[j])
            for j in range(b2.size):
                total += math.exp(row[j] - top)
            shift = top + math.log(total)
            for j in range(b2.size):
                row[j] -= shift
            loss -= row[y[start + i]]
    return logp, loss / len(x)


@port
def conv2d_direct(x, w, bias, stride, pad):
    assert stride == 1
    images, channels, height, width = x.shape
    filters, _, kh, kw = w.shape
    padded = np.zeros((images, channels, height + 2 * pad, width + 2 * pad), x.dtype)
    padded[:, :, pad : pad + height, pad : pad + width] = x
    out_h, out_w = height + 2 * pad - kh + 1, width + 2 * pad - kw + 1
    pitch = width + 2 * pad
    planes = padded.reshape(images, channels, -1)
    out = np.empty((images, filters, out_h, out_w), x.dtype)
    for n in prange(images):
        total = np.empty(out_h * pitch, x.dtype)  # whole padded rows, for one long inner loop
        for f in range(filters):
            total[:] = bias[f]
            for c, a, b in np.ndindex(channels, kh, kw):
                weight, source = w[f, c, kh - 1 - a, kw - 1 - b], planes[n, c, a * pitch + b :]
                for k in range(total.size - kw + 1):
                    total[k] += weight * source[k]
            for i in range(out_h):
                for j in range(out_w):
                    out[n, f, i, j] = total[i * pitch + j]
    return out


@register_jitable
def _diffuse_row(p, ap, stiffness, i):
    total = 0.0
    for j in range(ap.shape[1]):
        ap[i, j] = (1 + 4 * stiffness) * p[i + 1, j + 1] - stiffness * _around(p, i, j)
        total += ap[i, j] * p[i + 1, j + 1]
    return total


@port
def conjugate_gradient(b, stiffness, rtol, maxiter):
    n, m = b.shape
    x, r, ap, p = np.zeros_like(b), b.copy(), np.empty_like(b), np.zeros((n + 2, m + 2))
    p[1:-1, 1:-1] = b  # inside a border of zeros
    rs = np.sum(b * b)
    enough = rtol * math.sqrt(rs)
    for k in range(maxiter):
        curvature = rs_new = 0.0
        for i in prange(n):
            curvature += _diffuse_row(p, ap, stiffness, np.int64(i))
        alpha = rs / curvature
        for i in prange(n):
            for j in range(m):
                x[i, j] += alpha * p[i + 1, j + 1]
                r[i, j] -= alpha * ap[i, j]
                rs_new += r[i, j] ** 2
        if math.sqrt(rs_new) < enough:
            return x, k + 1
        beta, rs = rs_new / rs, rs_new
        for i in prange(n):
            for j in range(m):
                p[i + 1, j + 1] = r[i, j] + beta * p[i + 1, j + 1]
    raise RuntimeError("no convergence")


@port
def shortest_paths(dist):
    n = len(dist)
    np.fill_diagonal(dist, 0)
    for k in range(n):
        onward = dist[k].copy()
        for i in prange(n):
            row, first = dist[i], dist[i, k]
            for j in range(n):
                row[j] = min(row[j], first + onward[j])
    return dist


@register_jitable
def _life_row(up, row, down, new):
    w, alive = row.size - 2, np.int32(0)
    for j in range(w):
        around = up[j] + up[j + 1] + up[j + 2] + row[j] + row[j + 2]
        around = np.uint8(around + down[j] + down[j + 1] + down[j + 2])
        new[j + 1] = np.uint8(around | row[j + 1]) == 3
    for j in range(w):
        alive = np.int32(alive + new[j + 1])
    new[0], new[w + 1] = new[w], new[1]
    return alive


@port
def game_of_life(board, generations):
    h, w = board.shape
    boards, population = np.empty((2, h, w + 2), np.uint8), np.zeros(generations, np.int64)
    boards[0, :, 1:-1], boards[0, :, 0], boards[0, :, -1] = board, board[:, -1], board[:, 0]
    for gen in range(generations):
        old, new, alive = boards[gen % 2], boards[(gen + 1) % 2], 0
        for row in prange(h):
            i = np.int64(row)
            alive += _life_row(old[i - 1], old[i], old[i + 1 - h], new[i])
        population[gen] = alive
    return boards[generations % 2, :, 1:-1].copy(), population


@register_jitable
def _sirs(t, y, beta, gamma, waning):
    new_cases = beta * (1 + 0.05 * math.cos(2 * math.pi * t / 365)) * y[0] * y[1]
    recovered, lost = gamma * y[1], waning * y[2]
    return lost - new_cases, new_cases - recovered, recovered - lost


@register_jitable
def _along(y, h, k):
    return y[0] + h * k[0], y[1] + h * k[1], y[2] + h * k[2]


@port
def rk4(y, t_end, nsteps, args):
    h, states = t_end / nsteps, np.empty((nsteps + 1, 3))
    states[0] = y
    for n in range(nsteps):
        t = n * h
        k1 = _sirs(t, y, *args)
        k2 = _sirs(t + h / 2, _along(y, h / 2, k1), *args)
        k3 = _sirs(t + h / 2, _along(y, h / 2, k2), *args)
        k4 = _sirs(t + h, _along(y, h, k3), *args)
        y = _along(y, h / 6, _along(_along(_along(k1, 2.0, k2), 2.0, k3), 1.0, k4))
        states[n + 1, 0], states[n + 1, 1], states[n + 1, 2] = y
    return np.linspace(0, t_end, nsteps + 1), states
