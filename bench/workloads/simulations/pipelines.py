"""An image and a signal, each taken through several stages."""

from abc import ABC, abstractmethod

import numpy as np

from bench.workloads.textbook.sizes import size


class Stage(ABC):
    @abstractmethod
    def apply(self, image): ...


class Greyscale(Stage):
    def apply(self, image):
        return np.dot(image[..., :3].astype(np.float64), [0.299, 0.587, 0.114])


class Blur(Stage):
    def __init__(self, sigma):
        self.radius = int(2 * sigma)
        y, x = np.mgrid[-self.radius : self.radius + 1, -self.radius : self.radius + 1]
        weights = np.exp(-(x**2 + y**2) / (2 * sigma**2))
        self.weights = weights / weights.sum()

    def apply(self, image):
        padded = np.pad(image, self.radius, mode="reflect")
        k = 2 * self.radius + 1
        out = np.zeros_like(image)
        for i in range(image.shape[0]):
            for j in range(image.shape[1]):
                out[i, j] = np.sum(padded[i : i + k, j : j + k] * self.weights)
        return out


class Otsu(Stage):
    def apply(self, image):
        counts, edges = np.histogram(image, bins=64, range=(0, 256))
        below = np.cumsum(counts)
        mass = np.cumsum(counts * edges[:-1])
        between = (mass[-1] * below - mass * below[-1]) ** 2 / (below * (below[-1] - below) + 1)
        self.threshold = edges[np.argmax(between) + 1]
        return image > self.threshold


def label_regions(mask):
    labels = np.zeros(mask.shape, dtype=np.int32)
    rows, cols = mask.shape
    count = 0
    for seed in zip(*np.where(mask)):
        if labels[seed]:
            continue
        count += 1
        labels[seed] = count
        stack = [seed]
        while stack:
            r, c = stack.pop()
            for y, x in [(r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1)]:
                if 0 <= y < rows and 0 <= x < cols and mask[y, x] and labels[y, x] == 0:
                    labels[y, x] = count
                    stack.append((y, x))
    return labels, count


def colony_count(stages, photo, smallest=5):
    """Find the colonies on a photograph of a Petri dish."""
    image = photo
    for stage in stages:
        image = stage.apply(image)
    labels, count = label_regions(image)
    colonies = []
    for label in range(1, count + 1):
        ys, xs = np.nonzero(labels == label)
        if len(ys) >= smallest:
            colonies.append({"area": len(ys), "centre": (ys.mean(), xs.mean())})
    return labels, sorted(colonies, key=lambda colony: colony["area"], reverse=True)


def colony_count_inputs(scale):
    rng = np.random.default_rng(20)
    n = size(101, scale, 2, least=15)
    y, x = np.ogrid[:n, :n]
    glow = sum(np.exp(-((y - a) ** 2 + (x - b) ** 2) / 14) for a, b in rng.uniform(0, n, (n // 4, 2)))
    photo = np.clip(40 + 170 * glow[..., None] + rng.normal(0, 9, (n, n, 3)), 0, 255)
    return [Greyscale(), Blur(1.0), Otsu()], photo.astype(np.uint8)


class Biquad:
    def __init__(self, b, a):
        self.b, self.a = np.array(b) / a[0], np.array(a) / a[0]
        self.z1 = self.z2 = 0

    @classmethod
    def design(cls, kind, frequency, rate, q=0.707):
        w = 2 * np.pi * frequency / rate
        cos, alpha = np.cos(w), np.sin(w) / (2 * q)
        if kind == "low":
            b = [(1 - cos) / 2, 1 - cos, (1 - cos) / 2]
        elif kind == "high":
            b = [(1 + cos) / 2, -1 - cos, (1 + cos) / 2]
        else:
            raise ValueError(f"unknown filter {kind!r}")
        return cls(b, [1 + alpha, -2 * cos, 1 - alpha])

    def process(self, x):
        y = self.b[0] * x + self.z1
        self.z1 = self.b[1] * x - self.a[1] * y + self.z2
        self.z2 = self.b[2] * x - self.a[2] * y
        return y


class BeatDetector:
    """Peaks above a threshold that follows the levels of signal and noise."""

    def __init__(self, rate):
        self.refractory = int(0.25 * rate)
        self.signal_level = self.noise_level = 0.0
        self.beats = []

    def feed(self, index, peak):
        threshold = self.noise_level + 0.3 * (self.signal_level - self.noise_level)
        if self.beats and index - self.beats[-1] < self.refractory:
            return
        if peak > threshold:
            self.beats.append(index)
            self.signal_level += 0.125 * (peak - self.signal_level)
        else:
            self.noise_level += 0.125 * (peak - self.noise_level)


def heart_rate(ecg, rate):
    for section in (Biquad.design("high", 5, rate), Biquad.design("low", 15, rate)):
        ecg = np.array([section.process(sample) for sample in ecg])
    window = int(0.12 * rate)
    energy = np.convolve(np.gradient(ecg) ** 2, np.ones(window) / window, mode="same")
    detector = BeatDetector(rate)
    detector.signal_level = energy[: 2 * rate].max()
    for i in range(1, len(energy) - 1):
        if energy[i - 1] < energy[i] >= energy[i + 1]:
            detector.feed(i, energy[i])
    intervals = np.diff(detector.beats) / rate
    return {
        "beats": detector.beats,
        "bpm": 60 / intervals.mean(),
        "rmssd": np.sqrt(np.mean(np.diff(intervals) ** 2)),
    }


def heart_rate_inputs(scale):
    rng = np.random.default_rng(21)
    t = np.arange(size(22000, scale, least=1200)) / 250
    phase = (1.2 * t + 0.05 * np.sin(1.5 * t)) % 1
    ecg = np.exp(-(((phase - 0.3) / 0.015) ** 2)) + 0.25 * np.exp(-(((phase - 0.6) / 0.06) ** 2))
    return ecg + 0.2 * np.sin(t) + rng.normal(0, 0.03, t.size), 250


WORKLOADS = [(colony_count, colony_count_inputs), (heart_rate, heart_rate_inputs)]
