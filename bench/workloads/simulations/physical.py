"""Physical systems, stepped through time or solved for their equilibrium."""

import enum
import math
from dataclasses import dataclass, field

import numpy as np

from bench.workloads.textbook.sizes import size


@dataclass
class Atoms:
    positions: np.ndarray
    velocities: np.ndarray
    box: float
    mass: float = 1.0

    def __len__(self):
        return len(self.positions)

    @property
    def kinetic_energy(self):
        return 0.5 * self.mass * np.sum(self.velocities**2)

    @property
    def temperature(self):
        return 2 * self.kinetic_energy / (3 * len(self) - 3)


class LennardJones:
    def __init__(self, epsilon=1.0, sigma=1.0):
        self.epsilon = epsilon
        self.sigma = sigma

    def __call__(self, atoms):
        delta = atoms.positions[:, None, :] - atoms.positions[None, :, :]
        delta -= atoms.box * np.round(delta / atoms.box)
        r2 = np.einsum("ijk,ijk->ij", delta, delta)
        np.fill_diagonal(r2, np.inf)
        s6 = (self.sigma**2 / r2) ** 3
        s6[r2 > (0.45 * atoms.box) ** 2] = 0.0
        energy = 2 * self.epsilon * np.sum(s6 * s6 - s6)
        magnitude = 24 * self.epsilon * (2 * s6 * s6 - s6) / r2
        return energy, (magnitude[:, :, np.newaxis] * delta).sum(axis=1)


def argon_crystal(atoms, steps, dt=0.002, target=0.1):
    """Velocity Verlet with a Berendsen thermostat."""
    potential = LennardJones()
    log = {"potential": [], "kinetic": [], "temperature": []}
    energy, forces = potential(atoms)
    for step in range(steps):
        atoms.velocities += 0.5 * dt * forces / atoms.mass
        atoms.positions = (atoms.positions + dt * atoms.velocities) % atoms.box
        energy, forces = potential(atoms)
        atoms.velocities += 0.5 * dt * forces / atoms.mass
        if step % 5 == 0:
            atoms.velocities *= math.sqrt(1 + 0.1 * (target / atoms.temperature - 1))
            log["potential"].append(energy)
            log["kinetic"].append(atoms.kinetic_energy)
            log["temperature"].append(atoms.temperature)
    return {name: np.array(values) for name, values in log.items()}


def argon_crystal_inputs(scale):
    rng = np.random.default_rng(1)
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    basis = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    sites = 1.58 * ((corners[:, None] + basis).reshape(-1, 3) + 0.25)
    return Atoms(sites, 0.3 * rng.standard_normal(sites.shape), 3.16), size(400, scale)


class Bar:
    def __init__(self, start, end, area, modulus=210e9):
        self.start, self.end = start, end
        self.area, self.modulus = area, modulus

    def dofs(self):
        return [2 * self.start, 2 * self.start + 1, 2 * self.end, 2 * self.end + 1]

    def geometry(self, nodes):
        dx, dy = nodes[self.end] - nodes[self.start]
        length = np.hypot(dx, dy)
        return length, np.array([-dx, -dy, dx, dy]) / length

    def stiffness(self, nodes):
        length, direction = self.geometry(nodes)
        return self.modulus * self.area / length * np.outer(direction, direction)

    def stress(self, nodes, u):
        length, direction = self.geometry(nodes)
        return self.modulus / length * direction.dot(u[self.dofs()])


class Truss:
    def __init__(self, nodes, bars, fixed):
        self.nodes, self.bars, self.fixed = nodes, bars, fixed

    def solve(self, loads):
        n = 2 * len(self.nodes)
        K = np.zeros((n, n))
        for bar in self.bars:
            K[np.ix_(bar.dofs(), bar.dofs())] += bar.stiffness(self.nodes)
        free = np.setdiff1d(np.arange(n), self.fixed)
        u = np.zeros(n)
        u[free] = np.linalg.solve(K[np.ix_(free, free)], loads[free])
        return u

    def weight(self):
        return 7850 * sum(bar.area * bar.geometry(self.nodes)[0] for bar in self.bars)


def truss_sizing(truss, loads, rounds, allowed=150e6):
    """Fully stressed design: each bar grows or shrinks towards the allowed stress."""
    weights = []
    for _ in range(rounds):
        u = truss.solve(loads)
        stresses = np.array([bar.stress(truss.nodes, u) for bar in truss.bars])
        for bar, stress in zip(truss.bars, stresses):
            bar.area = max(1e-4, bar.area * (abs(stress) / allowed) ** 0.2)
        weights.append(truss.weight())
    return u.reshape(-1, 2), weights


def truss_sizing_inputs(scale):
    bays = 8
    nodes = np.array([(3.0 * i, y) for i in range(bays + 1) for y in (0.0, 3.0)])
    pairs = [(2 * i, 2 * i + 1) for i in range(bays + 1)]
    pairs += [(2 * i + a, 2 * i + b) for i in range(bays) for a, b in ((0, 2), (1, 3), (0, 3))]
    loads = np.zeros(nodes.size)
    loads[1::4] = -np.random.default_rng(2).uniform(2e4, 6e4, bays + 1)
    truss = Truss(nodes, [Bar(a, b, 2e-3) for a, b in pairs], [0, 1, 4 * bays + 1])
    return truss, loads, size(40, scale, least=2)


class Store:
    def __init__(self, level=0.0):
        self.level = level

    def step(self, inflow, weather):
        raise NotImplementedError


class Snowpack(Store):
    MELT_PER_DEGREE = 3.0

    def step(self, inflow, weather):
        if weather["temperature"] < 0:
            self.level += inflow
            return 0.0
        melt = min(self.level, self.MELT_PER_DEGREE * weather["temperature"])
        self.level -= melt
        return inflow + melt


class Soil(Store):
    def __init__(self, capacity, shape):
        super().__init__(capacity / 2)
        self.capacity, self.shape = capacity, shape

    def step(self, inflow, weather):
        wetness = self.level / self.capacity
        runoff = inflow * wetness**self.shape
        self.level += inflow - runoff - weather["evaporation"] * min(wetness / 0.7, 1.0)
        self.level = float(np.clip(self.level, 0, self.capacity))
        return runoff


class Aquifer(Store):
    def __init__(self, days):
        super().__init__()
        self.days = days

    def step(self, inflow, weather):
        self.level += inflow
        outflow = self.level * (1 - np.exp(-1 / self.days))
        self.level -= outflow
        return outflow


def river_basin(stores, rain, temperature, observed):
    """Daily discharge through a chain of stores, and its Nash-Sutcliffe efficiency."""
    discharge = np.zeros_like(rain)
    for day, (water, degrees) in enumerate(zip(rain, temperature)):
        weather = {"temperature": degrees, "evaporation": max(0.0, 0.15 * degrees)}
        for store in stores:
            water = store.step(water, weather)
        discharge[day] = water
    hydrograph = np.array([1, 3, 4, 2, 1]) / 11
    routed = np.convolve(discharge, hydrograph)[: len(discharge)]
    misfit = np.sum((routed - observed) ** 2) / np.sum((observed - observed.mean()) ** 2)
    return routed, 1 - misfit, np.percentile(routed, [5, 50, 95])


def river_basin_inputs(scale):
    rng = np.random.default_rng(3)
    days = size(7000, scale)
    rain = rng.gamma(0.4, 7.0, days)
    temperature = 7 - 11 * np.cos(np.arange(days) / 58.1) + rng.normal(0, 3, days)
    stores = [Snowpack(), Soil(220.0, 2.2), Aquifer(9.0)]
    return stores, rain, temperature, rng.gamma(2.0, 0.8, days)


class Mode(enum.Enum):
    DISCHARGE = 0
    CONSTANT_CURRENT = 1
    CONSTANT_VOLTAGE = 2


class BatteryPack:
    """Cells in series, each a voltage source, a resistor and one RC branch."""

    SOC = np.array([0.0, 0.05, 0.2, 0.5, 0.8, 1.0])
    OCV = np.array([3.0, 3.35, 3.55, 3.72, 3.98, 4.2])

    def __init__(self, capacity, resistance):
        self.capacity = capacity
        self.resistance = resistance
        self.soc = np.full(len(capacity), 0.6)
        self.polarisation = np.zeros(len(capacity))
        self.mode = Mode.DISCHARGE
        self.cycles = 0

    def voltages(self, current):
        rest = np.interp(self.soc, self.SOC, self.OCV)
        return rest - self.polarisation - current * self.resistance

    def current(self):
        if self.mode is Mode.DISCHARGE:
            return 3.0
        if self.mode is Mode.CONSTANT_CURRENT:
            return -2.0
        return np.max((self.voltages(0.0) - 4.15) / self.resistance)

    def advance(self, dt):
        current = self.current()
        self.soc -= current * dt / (3600 * self.capacity)
        self.polarisation += dt * (0.015 * current - self.polarisation) / 60
        volts = self.voltages(current)
        if self.mode is Mode.DISCHARGE and volts.min() < 3.2:
            self.mode = Mode.CONSTANT_CURRENT
        elif self.mode is Mode.CONSTANT_CURRENT and volts.max() > 4.15:
            self.mode = Mode.CONSTANT_VOLTAGE
        elif self.mode is Mode.CONSTANT_VOLTAGE and abs(current) < 0.2:
            self.mode = Mode.DISCHARGE
            self.cycles += 1
            self.capacity = self.capacity * 0.998
        return current, volts.sum()


def battery_cycling(pack, duration, dt=10.0):
    t, record = 0.0, []
    while t < duration:
        current, voltage = pack.advance(dt)
        record.append((t, current, voltage))
        t += dt
    times, currents, voltages = np.array(record).T
    delivered = np.trapezoid(np.where(currents > 0, currents * voltages, 0), times) / 3600
    return voltages, delivered


def battery_cycling_inputs(scale):
    rng = np.random.default_rng(4)
    pack = BatteryPack(rng.normal(2.5, 0.03, 12), rng.normal(0.03, 0.002, 12))
    return pack, 10.0 * size(3000, scale)


@dataclass
class Outbreak:
    population: np.ndarray
    travel: np.ndarray
    rates: dict
    lockdown: bool = False
    switches: list = field(default_factory=list)

    def derivative(self, t, y):
        S, E, sick, _ = y
        beta = self.rates["beta"] * (1 + 0.2 * np.cos(2 * np.pi * t / 365))
        if self.lockdown:
            beta *= 0.35
        infections = beta * S * (self.travel @ (sick / self.population))
        onsets, recoveries = self.rates["sigma"] * E, self.rates["gamma"] * sick
        return np.array([-infections, infections - onsets, onsets - recoveries, recoveries])

    def review(self, t, y):
        prevalence = y[2].sum() / self.population.sum()
        wanted = prevalence > (0.002 if self.lockdown else 0.01)
        if wanted != self.lockdown:
            self.lockdown = bool(wanted)
            self.switches.append(t)


class RungeKutta:
    def __init__(self, f, dt):
        self.f, self.dt = f, dt

    def step(self, t, y):
        h = self.dt
        k1 = self.f(t, y)
        k2 = self.f(t + h / 2, y + h / 2 * k1)
        k3 = self.f(t + h / 2, y + h / 2 * k2)
        k4 = self.f(t + h, y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def solve(self, y, steps, callback=None):
        states = [y]
        for i in range(steps):
            states.append(self.step(i * self.dt, states[-1]))
            if callback is not None:
                callback((i + 1) * self.dt, states[-1])
        return np.stack(states)


def epidemic_towns(model, seeds, steps):
    start = np.zeros((4, len(seeds)))
    start[0], start[2] = model.population - seeds, seeds
    states = RungeKutta(model.derivative, 0.5).solve(start, steps, callback=model.review)
    sick = states[:, 2]
    return {"peak_day": 0.5 * sick.argmax(axis=0), "attack": states[-1, 3] / model.population}


def epidemic_towns_inputs(scale):
    rng = np.random.default_rng(5)
    travel = 0.9 * np.eye(20) + 0.1 * rng.dirichlet(np.ones(20), 20)
    rates = {"beta": 0.4, "sigma": 0.25, "gamma": 0.18}
    model = Outbreak(rng.uniform(1e4, 2e5, 20), travel, rates)
    return model, rng.uniform(0, 200, 20), size(800, scale)


WORKLOADS = [
    (argon_crystal, argon_crystal_inputs),
    (truss_sizing, truss_sizing_inputs),
    (river_basin, river_basin_inputs),
    (battery_cycling, battery_cycling_inputs),
    (epidemic_towns, epidemic_towns_inputs),
]
