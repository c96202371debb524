"""Filters and fits: hidden states and parameters from noisy measurements."""

from collections import namedtuple

import numpy as np
from numpy.linalg import inv, norm

from bench.workloads.textbook.sizes import size


class Track:
    """An extended Kalman filter for one aircraft, seen by range and bearing."""

    def __init__(self, x, dt=1.0):
        self.x = np.asarray(x, dtype=float)
        self.P = np.diag([100.0, 100.0, 25.0, 25.0])
        self.F = np.eye(4) + dt * np.eye(4, k=2)
        self.Q = 0.05 * np.eye(4)
        self.R = np.diag([25.0, 1e-5])
        self.misses = 0
        self.path = []

    def predict(self):
        self.x = self.F @ self.x
        self.P = self.F @ self.P @ self.F.T + self.Q

    def observe(self):
        px, py = self.x[:2]
        r = np.sqrt(px**2 + py**2)
        H = np.array([[px / r, py / r, 0, 0], [-py / r**2, px / r**2, 0, 0]])
        return np.array([r, np.arctan2(py, px)]), H

    def update(self, echoes, gate=13.8):
        expected, H = self.observe()
        S_inv = inv(H @ self.P @ H.T + self.R)
        residuals = echoes - expected
        residuals[:, 1] = (residuals[:, 1] + np.pi) % (2 * np.pi) - np.pi
        distances = np.sum(residuals @ S_inv * residuals, axis=1)
        best = np.argmin(distances)
        if distances[best] > gate:
            self.misses += 1
            return False
        K = self.P @ H.T @ S_inv
        self.x += K @ residuals[best]
        self.P = (np.identity(4) - K @ H) @ self.P
        return True


def radar_tracking(tracks, scans):
    hits = 0
    for echoes in scans:
        for track in tracks:
            track.predict()
            if track.update(echoes):
                hits += 1
            track.path.append(track.x[:2].copy())
    lengths = [norm(np.diff(track.path, axis=0), axis=1).sum() for track in tracks]
    return hits / (len(scans) * len(tracks)), lengths


def radar_tracking_inputs(scale):
    rng = np.random.default_rng(6)
    starts = np.hstack([rng.uniform(2e3, 9e3, (3, 2)), rng.uniform(-3, 9, (3, 2))])
    t = np.arange(1, size(350, scale) + 1)[:, None, None]
    x, y = np.moveaxis(starts[:, :2] + t * starts[:, 2:], -1, 0)
    echoes = np.stack([np.hypot(x, y), np.arctan2(y, x)], axis=-1)
    return [Track(s) for s in starts], echoes + rng.normal(0, [6, 4e-3], echoes.shape)


class ParticleFilter:
    def __init__(self, count, landmarks, seed):
        self.rng = np.random.default_rng(seed)
        self.landmarks = landmarks
        self.particles = self.rng.normal(0, [0.5, 0.5, 0.1], (count, 3))
        self.weights = np.ones(count) / count
        self.resamplings = 0

    def move(self, speed, turn):
        n = len(self.particles)
        self.particles[:, 2] += turn + self.rng.normal(0, 0.02, n)
        distance = speed + 0.05 * self.rng.standard_normal(n)
        self.particles[:, 0] += np.cos(self.particles[:, 2]) * distance
        self.particles[:, 1] += np.sin(self.particles[:, 2]) * distance

    def sense(self, ranges, noise=0.5):
        for landmark, measured in zip(self.landmarks, ranges):
            distance = norm(self.particles[:, :2] - landmark, axis=1)
            self.weights *= np.exp(-0.5 * ((distance - measured) / noise) ** 2)
        self.weights += 1e-300
        self.weights /= self.weights.sum()

    def resample(self):
        n = self.weights.size
        cumulative = np.cumsum(self.weights)
        cumulative[-1] = 1.0
        chosen = np.searchsorted(cumulative, (np.arange(n) + self.rng.random()) / n)
        self.particles = self.particles[chosen]
        self.weights.fill(1.0 / n)
        self.resamplings += 1

    def estimate(self):
        mean = np.average(self.particles[:, :2], weights=self.weights, axis=0)
        spread = np.average((self.particles[:, :2] - mean) ** 2, weights=self.weights, axis=0)
        return mean, spread


def robot_localisation(pf, controls, readings):
    means, spreads = [], []
    for (speed, turn), ranges in zip(controls, readings):
        pf.move(speed, turn)
        pf.sense(ranges)
        if 1.0 / np.sum(np.square(pf.weights)) < len(pf.weights) / 2:
            pf.resample()
        mean, spread = pf.estimate()
        means.append(mean)
        spreads.append(spread)
    return np.array(means), np.vstack(spreads)


def robot_localisation_inputs(scale):
    rng = np.random.default_rng(7)
    steps = size(200, scale)
    controls = np.column_stack([np.full(steps, 0.3), rng.normal(0.05, 0.02, steps)])
    heading = controls[:, 1].cumsum()
    path = 0.3 * np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0)
    landmarks = rng.uniform(-12, 12, (5, 2))
    ranges = norm(path[:, None] - landmarks, axis=2) + rng.normal(0, 0.3, (steps, 5))
    return ParticleFilter(500, landmarks, 8), controls, ranges


class Quaternion:
    def __init__(self, w=1.0, x=0.0, y=0.0, z=0.0):
        self.w, self.x, self.y, self.z = w, x, y, z

    def __add__(self, other):
        return Quaternion(self.w + other.w, self.x + other.x, self.y + other.y, self.z + other.z)

    def __mul__(self, o):
        if not isinstance(o, Quaternion):
            return Quaternion(self.w * o, self.x * o, self.y * o, self.z * o)
        return Quaternion(
            self.w * o.w - self.x * o.x - self.y * o.y - self.z * o.z,
            self.w * o.x + self.x * o.w + self.y * o.z - self.z * o.y,
            self.w * o.y - self.x * o.z + self.y * o.w + self.z * o.x,
            self.w * o.z + self.x * o.y - self.y * o.x + self.z * o.w,
        )

    def conjugate(self):
        return Quaternion(self.w, -self.x, -self.y, -self.z)

    def normalised(self):
        return self * (1 / norm([self.w, self.x, self.y, self.z]))

    def rotate(self, vector):
        turned = self * Quaternion(0.0, *vector) * self.conjugate()
        return np.array([turned.x, turned.y, turned.z])

    def euler(self):
        w, x, y, z = self.w, self.x, self.y, self.z
        roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
        pitch = np.arcsin(np.clip(2 * (w * y - z * x), -1, 1))
        yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        return roll, pitch, yaw


class Mahony:
    def __init__(self, kp=1.0, ki=0.1, rate=100):
        self.kp, self.ki, self.dt = kp, ki, 1 / rate
        self.q = Quaternion()
        self.bias = np.zeros(3)

    def update(self, gyro, acceleration):
        strength = norm(acceleration)
        if strength > 0:
            error = np.cross(acceleration / strength, self.q.conjugate().rotate([0.0, 0.0, 1.0]))
            self.bias -= self.ki * error * self.dt
            gyro = gyro - self.bias + self.kp * error
        self.q = (self.q + self.q * Quaternion(0.0, *gyro) * (0.5 * self.dt)).normalised()
        return self.q


def drone_attitude(gyro, acceleration):
    assert gyro.shape == acceleration.shape, "one reading of each sensor for each sample"
    ahrs = Mahony()
    angles = np.empty((len(gyro), 3))
    for i in range(len(gyro)):
        angles[i] = ahrs.update(gyro[i], acceleration[i]).euler()
    return np.degrees(np.unwrap(angles, axis=0)), ahrs.bias


def drone_attitude_inputs(scale):
    rng = np.random.default_rng(9)
    n = size(900, scale)
    return rng.normal(0.02, 0.3, (n, 3)), rng.normal([0, 0, 9.81], 0.4, (n, 3))


class HiddenMarkovModel:
    def __init__(self, start, transition, emission):
        self.pi, self.A, self.B = start, transition, emission
        self.n_states, self.n_symbols = emission.shape

    def _forward(self, obs):
        alpha = np.zeros((len(obs), self.n_states))
        c = np.zeros(len(obs))
        for t, symbol in enumerate(obs):
            prior = self.pi if t == 0 else alpha[t - 1].dot(self.A)
            alpha[t] = prior * self.B[:, symbol]
            c[t] = alpha[t].sum()
            alpha[t] /= c[t]
        return alpha, c

    def _backward(self, obs, c):
        beta = np.ones((len(obs), self.n_states))
        for t in reversed(range(len(obs) - 1)):
            beta[t] = self.A.dot(self.B[:, obs[t + 1]] * beta[t + 1]) / c[t + 1]
        return beta

    def fit(self, obs, n_iter=5, tol=1e-6):
        self.history_ = []
        for _ in range(n_iter):
            alpha, c = self._forward(obs)
            beta = self._backward(obs, c)
            gamma = alpha * beta
            xi = self.A * (alpha[:-1].T @ (self.B[:, obs[1:]].T * beta[1:] / c[1:, None]))
            self.pi = gamma[0]
            self.A = xi / xi.sum(axis=1, keepdims=True)
            for k in range(self.n_symbols):
                self.B[:, k] = gamma[obs == k].sum(axis=0) / gamma.sum(axis=0)
            self.history_.append(np.log(c).sum())
            if len(self.history_) > 1 and abs(self.history_[-1] - self.history_[-2]) < tol:
                break
        return self

    def decode(self, obs):
        log_A, log_B = np.log(self.A), np.log(self.B)
        score = np.log(self.pi + 1e-12) + log_B[:, obs[0]]
        pointers = []
        for symbol in obs[1:]:
            options = score[:, None] + log_A
            pointers.append(options.argmax(axis=0))
            score = options.max(axis=0) + log_B[:, symbol]
        path = [int(score.argmax())]
        for back in reversed(pointers):
            path.append(int(back[path[-1]]))
        return np.array(path[::-1])


def genome_islands(model, bases):
    states = model.fit(bases).decode(bases)
    return states, np.flatnonzero(np.diff(states)) + 1


def genome_islands_inputs(scale):
    rng = np.random.default_rng(10)
    n = size(1200, scale)
    rich = np.arange(n) // 60 % 2
    bases = np.where(rng.random(n) < 0.25 + 0.5 * rich, 1, 0) + 2 * rng.integers(0, 2, n)
    transition = 0.85 * np.eye(3) + 0.15 * rng.dirichlet(np.ones(3), 3)
    return HiddenMarkovModel(np.ones(3) / 3, transition, rng.dirichlet([6] * 4, 3)), bases


Fit = namedtuple("Fit", "parameters cost errors")


def concentration(t, dose, absorption, elimination, volume):
    shape = np.exp(-elimination * t) - np.exp(-absorption * t)
    return dose * absorption / (volume * (absorption - elimination)) * shape


class LevenbergMarquardt:
    def __init__(self, residuals, damping=1.0):
        self.residuals = residuals
        self.damping = damping

    def jacobian(self, p, h=1e-3):
        columns = []
        for i in range(p.size):
            step = np.zeros_like(p)
            step[i] = h
            columns.append((self.residuals(p + step) - self.residuals(p - step)) / (2 * h))
        return np.column_stack(columns)

    def minimise(self, guess, max_iter=30):
        p = np.array(guess, dtype=float)
        r = self.residuals(p)
        for _ in range(max_iter):
            J = self.jacobian(p)
            normal = J.T @ J
            try:
                step = np.linalg.solve(normal + self.damping * np.diag(np.diag(normal)), -J.T @ r)
            except np.linalg.LinAlgError:
                break
            if norm(step) < 1e-4:
                break
            trial = self.residuals(p + step)
            if trial @ trial < r @ r:
                p, r = p + step, trial
                self.damping /= 3
            else:
                self.damping *= 4
        variance = r @ r / (len(r) - len(p))
        return Fit(p, r @ r, np.sqrt(variance * np.diag(inv(normal))))


def drug_clearance(times, samples, doses):
    """Fit an oral one-compartment model to each patient, in the logarithms of its parameters."""
    fits = []
    for measured, dose in zip(samples, doses):

        def residuals(p, measured=measured, dose=dose):
            return concentration(times, dose, *np.exp(p)) - measured

        fits.append(LevenbergMarquardt(residuals).minimise(np.log([1.2, 0.15, 30.0])))
    parameters = np.exp([fit.parameters for fit in fits])
    clearance = parameters[:, 1] * parameters[:, 2]
    return clearance, np.median(clearance), np.mean([fit.errors for fit in fits], axis=0)


def drug_clearance_inputs(scale):
    rng = np.random.default_rng(11)
    n = size(60, scale)
    times = np.geomspace(0.25, 24, 14)
    truth = np.array([1.4, 0.12, 35.0])[:, None, None] * rng.lognormal(0, 0.2, (3, n, 1))
    doses = rng.choice([250.0, 500.0], n)
    clean = concentration(times, doses[:, None], *truth)
    return times, clean + rng.normal(0, 0.15, clean.shape), doses


WORKLOADS = [
    (radar_tracking, radar_tracking_inputs),
    (robot_localisation, robot_localisation_inputs),
    (drone_attitude, drone_attitude_inputs),
    (genome_islands, genome_islands_inputs),
    (drug_clearance, drug_clearance_inputs),
]
