"""Agents, queues, networks and schedules."""

import heapq
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from bench.workloads.textbook.sizes import size


class City:
    """Schelling's model: households move until enough of their neighbours are like them."""

    EMPTY = 0

    def __init__(self, width, tolerance, seed):
        self.rng = np.random.default_rng(seed)
        self.grid = self.rng.choice([0, 1, 2], size=(width, width), p=[0.1, 0.45, 0.45])
        self.tolerance = tolerance
        self.moves = 0

    def neighbours(self, row, col):
        n = self.grid.shape[0]
        for dr in (-1, 0, 1):
            for dc in (-1, 0, 1):
                if (dr, dc) != (0, 0):
                    yield self.grid[(row + dr) % n, (col + dc) % n]

    def is_unhappy(self, row, col):
        kind = self.grid[row, col]
        if kind == self.EMPTY:
            return False
        others = [other for other in self.neighbours(row, col) if other != self.EMPTY]
        return len(others) > 0 and others.count(kind) / len(others) < self.tolerance

    def relocate(self, row, col):
        vacant = np.argwhere(self.grid == self.EMPTY)
        new_row, new_col = vacant[self.rng.integers(len(vacant))]
        self.grid[new_row, new_col], self.grid[row, col] = self.grid[row, col], self.EMPTY
        self.moves += 1

    def similarity(self):
        alike = pairs = 0
        for axis in (0, 1):
            beside = np.roll(self.grid, 1, axis=axis)
            both = (self.grid != self.EMPTY) & (beside != self.EMPTY)
            alike += np.count_nonzero(both & (beside == self.grid))
            pairs += both.sum()
        return alike / pairs


def segregation(city, rounds):
    similarity = [city.similarity()]
    for _ in range(rounds):
        before = city.moves
        for row, col in np.ndindex(city.grid.shape):
            if city.is_unhappy(row, col):
                city.relocate(row, col)
        similarity.append(city.similarity())
        if city.moves == before:
            break
    return similarity


def segregation_inputs(scale):
    return City(size(33, scale, 2, least=7), 0.55, 16), 8


@dataclass
class Patient:
    arrived: float
    urgent: bool
    seen: float = 0.0


class Clinic:
    ARRIVAL, DEPARTURE = 0, 1

    def __init__(self, doctors, rng):
        self.idle = doctors
        self.rng = rng
        self.now = 0.0
        self.events = []
        self.waiting = deque()
        self.treated = []

    def schedule(self, delay, kind):
        heapq.heappush(self.events, (self.now + delay, kind))

    def arrive(self):
        patient = Patient(self.now, self.rng.random() < 0.2)
        if patient.urgent:
            self.waiting.appendleft(patient)
        else:
            self.waiting.append(patient)
        self.schedule(self.rng.exponential(4.0), self.ARRIVAL)

    def run(self, until):
        self.schedule(0.0, self.ARRIVAL)
        while self.events and self.now < until:
            self.now, kind = heapq.heappop(self.events)
            if kind == self.ARRIVAL:
                self.arrive()
            else:
                self.idle += 1
            while self.idle and self.waiting:
                patient = self.waiting.popleft()
                patient.seen = self.now
                self.treated.append(patient)
                self.idle -= 1
                self.schedule(self.rng.lognormal(2.2, 0.5), self.DEPARTURE)


def clinic_queue(doctors, minutes, rng):
    clinic = Clinic(doctors, rng)
    clinic.run(minutes)
    waits = np.array([p.seen - p.arrived for p in clinic.treated])
    urgent = np.array([p.urgent for p in clinic.treated])
    return waits[urgent].mean(), waits[~urgent].mean(), np.histogram(waits, bins=10)[0]


def clinic_queue_inputs(scale):
    return 3, 4.0 * size(14000, scale, least=50), np.random.default_rng(17)


@dataclass
class Task:
    name: str
    best: float
    likely: float
    worst: float
    after: list = field(default_factory=list)


class Project:
    def __init__(self, tasks):
        self.tasks = {task.name: task for task in tasks}

    def order(self):
        done, ordered = set(), []
        while len(ordered) < len(self.tasks):
            for name, task in self.tasks.items():
                if name not in done and all(other in done for other in task.after):
                    done.add(name)
                    ordered.append(task)
        return ordered

    def simulate(self, ordered, rng):
        finish, cause = {}, {}
        for task in ordered:
            cause[task.name] = max(task.after, key=finish.get, default=None)
            start = max((finish[other] for other in task.after), default=0.0)
            finish[task.name] = start + rng.triangular(task.best, task.likely, task.worst)
        name = max(finish, key=finish.get)
        duration, critical = finish[name], []
        while name is not None:
            critical.append(name)
            name = cause[name]
        return duration, critical


def project_risk(project, trials, deadline, rng):
    """How likely a building project is to be late, and how often each task is to blame."""
    ordered = project.order()
    durations = np.empty(trials)
    blame = dict.fromkeys(project.tasks, 0)
    for trial in range(trials):
        durations[trial], critical = project.simulate(ordered, rng)
        for name in critical:
            blame[name] += 1
    shares = {name: count / trials for name, count in blame.items()}
    return (durations > deadline).mean(), np.quantile(durations, 0.9), shares


def project_risk_inputs(scale):
    tasks = [
        Task("permit", 5, 10, 30),
        Task("order", 10, 20, 45),
        Task("dig", 3, 5, 9, ["permit"]),
        Task("footing", 4, 6, 12, ["dig"]),
        Task("frame", 10, 14, 25, ["footing", "order"]),
        Task("roof", 5, 8, 16, ["frame"]),
        Task("wiring", 4, 9, 14, ["frame"]),
        Task("pipes", 5, 8, 15, ["frame"]),
        Task("plaster", 6, 8, 12, ["roof", "wiring", "pipes"]),
        Task("garden", 8, 15, 40, ["footing"]),
    ]
    return Project(tasks), size(1700, scale), 65.0, np.random.default_rng(18)


class RoadNetwork:
    def __init__(self, n, tails, heads, free_time, capacity):
        self.n = n
        self.tails, self.heads = tails, heads
        self.free_time, self.capacity = free_time, capacity
        self.flow = np.zeros(len(tails))
        self.leaving = [np.flatnonzero(tails == node).tolist() for node in range(n)]

    def travel_times(self):
        return self.free_time * (1 + 0.15 * (self.flow / self.capacity) ** 4)

    def shortest_paths(self, origin, times):
        distance = np.full(self.n, np.inf)
        via = -np.ones(self.n, dtype=int)
        visited = np.zeros(self.n, dtype=bool)
        distance[origin] = 0
        while not visited.all():
            node = np.argmin(np.where(visited, np.inf, distance))
            visited[node] = True
            for link in self.leaving[node]:
                head = self.heads[link]
                if distance[node] + times[link] < distance[head]:
                    distance[head] = distance[node] + times[link]
                    via[head] = link
        return distance, via

    def all_or_nothing(self, demand):
        times, load = self.travel_times(), np.zeros_like(self.flow)
        for origin, trips in enumerate(demand):
            _, via = self.shortest_paths(origin, times)
            for destination in np.nonzero(trips)[0]:
                node = destination
                while node != origin:
                    load[via[node]] += trips[destination]
                    node = self.tails[via[node]]
        return load


def rush_hour(network, demand, iterations):
    """Traffic assignment by the method of successive averages."""
    totals = []
    for k in range(1, iterations + 1):
        network.flow += (network.all_or_nothing(demand) - network.flow) / k
        totals.append(float(network.flow @ network.travel_times()))
    return totals, np.argsort(network.flow / network.capacity, kind="stable")[::-1][:5]


def rush_hour_inputs(scale):
    rng = np.random.default_rng(19)
    node = np.arange(30).reshape(5, 6)
    a = np.concatenate([node[:-1].ravel(), node[:, :-1].ravel()])
    b = np.concatenate([node[1:].ravel(), node[:, 1:].ravel()])
    costs = rng.uniform(2, 6, 2 * a.size), rng.uniform(200, 500, 2 * a.size)
    demand = rng.uniform(5, 40, (30, 30)) * (rng.random((30, 30)) < 0.3)
    return RoadNetwork(30, np.r_[a, b], np.r_[b, a], *costs), demand, size(6, scale, least=2)


WORKLOADS = [
    (segregation, segregation_inputs),
    (clinic_queue, clinic_queue_inputs),
    (project_risk, project_risk_inputs),
    (rush_hour, rush_hour_inputs),
]
