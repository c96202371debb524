"""Random programs on random chunks. Integers make every result exact, sums included."""

import linecache
import os
import random

import dask.array as da
import numpy as np
import pytest

from accel.dask import cuts, passes, tasks
from tests.support.dask_checks import check
from tracer.ir.verifier import verify

COUNT = int(os.environ.get("ACCEL_FUZZ_COUNT", "48"))


def along(axis, part):
    return ", ".join([":"] * axis + [part])


def statement(rng, shape, x, y):
    """Source that gives `v` from two arrays of this shape, and v's shape if that is another."""
    axis = rng.randrange(len(shape))
    n, k = shape[axis], rng.randint(1, 3)

    def at(part):
        return along(axis, part)

    def resized(extent):
        return (*shape[:axis], extent, *shape[axis + 1 :])

    column = ", ".join(":" if d == axis else "None" for d in range(len(shape)))
    reduction = rng.choice(["sum", "max", "min", "argmax"])
    widths = [(k, k - 1) if d == axis else (0, 0) for d in range(len(shape))]
    options = [
        (f"v = {x} * 3 - {y}", shape),
        (f"v = np.where({x} > {y}, {x}, w)", shape),
        (f"v = np.roll({x}, {rng.choice([-k, k])}, {axis}) + {y}", shape),
        (f"v = {x}[{at('::-1')}] - {y}", shape),
        (f"v = {y} - {x}.{reduction}(axis={axis}, keepdims=True)", shape),
        (f"v = {y} + {x}.{reduction}()", shape),
        (f"v = {y} + {x}[{x} > 0].sum()", shape),
        (f"v = {x} + np.arange({x}.shape[{axis}])[{column}] * {y}.size", shape),
        (f"v = {x} - {y}[{at(f'{n // 2}:{n // 2 + 1}')}]", shape),
        (f"v = {x}.copy(); v[v < {y}] = 7", shape),
        (f"v = np.concatenate([{x}, {y} + 1], {axis})", resized(2 * n)),
        (f"v = np.pad({x}, {widths})", resized(n + 2 * k - 1)),
        (f"v = ({x} + {y}).T", shape[::-1]),
    ]
    if n > 2 * k + 2:
        inner, left, right = at(f"{k}:-{k}"), at(f":-{2 * k}"), at(f"{2 * k}:")
        options += [
            (f"v = {x}[{right}] - 2 * {y}[{inner}] + {x}[{left}]", resized(n - 2 * k)),
            (f"v = {x}[{right}] * {x}[{left}]", resized(n - 2 * k)),
            (f"v = np.zeros_like({x}); v[{inner}] = {x}[{right}] - {y}[{left}]", shape),
            (f"v = {x}.copy(); v[{inner}] += v[{right}] + {y}[{left}]", shape),
            (f"v = {x} + 1; v[{at('0')}] = v[{at('1')}]; v[{at('-1')}] = {y}[{at('-2')}]", shape),
            (f"v = {x} * {y}; v[{at('0')}] = v[{at('-2')}]", shape),
            (f"v = {x}[{at('1::2')}] + {y}[{at(':-1:2')}]", resized(n // 2)),
            (f"v = ({x} * {y})[{at(f'{k}:')}]", resized(n - k)),
            (f"v = np.pad({x}, {widths}, mode='edge')", resized(n + 2 * k - 1)),
            (f"v = np.diff({x}, 2, axis={axis})", resized(n - 2)),
            (
                f"v = {x}\n    for _ in range({k + 1}):\n"
                f"        u = v.copy(); u[{inner}] = v[{left}] - v[{right}]; v = u",
                shape,
            ),
        ]
    if len(shape) > 1:
        options.append((f"v = {x}.{reduction}(axis={axis})", shape[:axis] + shape[axis + 1 :]))
    if len(shape) == 2 and shape[0] == shape[1]:
        options.append((f"v = {x} * {y}; v = v - v.T", shape))
    return rng.choice(options)


def random_function(rng, shape):
    arrays, lines = {"a": shape, "b": shape}, ["def program(a, b, w):"]
    for number in range(rng.randint(1, 6)):
        x = rng.choice(list(arrays)[-2:])
        y = rng.choice([name for name in arrays if arrays[name] == arrays[x]])
        source, arrays[f"t{number}"] = statement(rng, arrays[x], x, y)
        lines += [f"    {source}", f"    t{number} = v"]
    lines.append(f"    return v, {rng.choice(list(arrays))}, {rng.choice(list(arrays))}.sum()")
    source, name, scope = "\n".join(lines) + "\n", f"<program {rng.random()}>", {"np": np}
    print(source)
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope)
    return scope["program"]


def random_chunks(rng, shape):
    def sizes(extent):
        edges = sorted(
            rng.randint(0, extent) for _ in range(rng.choice([0, 1, 2, 6 // len(shape)]))
        )
        return tuple(map(int, np.diff([0, *edges, extent])))

    return tuple(map(sizes, shape))


def interpret(step, program):
    """In the place of compiling. The interpreter checks each access, and poisons new storage."""
    verify(program)


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_program_on_random_chunks_gives_numpys_result(seed, monkeypatch):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    monkeypatch.setattr(tasks, "_loaded", {})
    if seed % 6:
        monkeypatch.setattr(tasks.Step, "_compile", interpret)
    if seed % 4 < 2:  # so that arrays as small as these have reads that are far apart
        monkeypatch.setattr(cuts, "MAX_HALO", 2)
        monkeypatch.setattr(passes, "MAX_HALO", 2)
    shape = tuple(rng.choice([3, 12, 12, 17, 30]) for _ in range(rng.choice([1, 2, 2, 3])))
    function = random_function(rng, shape)
    chunks = random_chunks(rng, shape)
    a = da.from_array(numbers.integers(-9, 9, shape), chunks)
    b = np.asarray(numbers.integers(-9, 9, shape), order=rng.choice("CF"))
    b = da.from_array(b, rng.choice([chunks, chunks, random_chunks(rng, shape)]))
    print(a.chunks, b.chunks)
    check(function, a, b, rng.randint(-3, 3))
