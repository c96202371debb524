import itertools
import math
import traceback

import numpy as np
import pytest

from accel import kernel
from tests.support.walking import Walked, agrees
from tracer.ir.program import Allocate, Check, For, Hold, If, Scope, While

X = np.array([0.5, -1.25, 3.0, 2.0, -0.75, 8.0, 1.5])
VECTORS = [(X,), (X[::-1] * 2,), (-abs(X),), (X.astype("f4") / 3,), (X[:1],), (X[:0],)]
VECTORS += [(np.array([3, -1, 4, 1, -5, 9]),)]
ON_VECTORS = []


def on_vectors(function):
    ON_VECTORS.append(function)
    return function


@on_vectors
def running_sum(x):
    s = 0.0
    for i in range(len(x)):
        s += x[i]
    return s


@on_vectors
def conditional_sum(x):
    s, n = 0, 0
    for v in x:
        if v > 0:
            s += v
            n += 1
    return s, n, s / max(n, 1)


@on_vectors
def python_and_numpy_terms(x):
    s = 0.1
    for v in x:
        s = s + v if v > 1 else s * 0.5 + 0.3
    return s, s * 2, float(s), x * float(s)


@on_vectors
def first_negative(x):
    for i, v in enumerate(x):
        if v < 0:
            return i, v
    return None


@on_vectors
def search_with_else(x):
    for i in range(len(x)):
        if x[i] > 2.5:
            found = "yes"
            break
    else:
        found = "no"
        i = -1
    return found, i


@on_vectors
def counter_after_loop(x):
    for i in range(len(x)):
        last = x[i] * 2
    return i, last


@on_vectors
def bound_only_sometimes(x):
    for v in x:
        if v > 2:
            big = x * v
    return big


@on_vectors
def best_starts_as_none(x):
    best = None
    for v in x:
        if best is None or v < best:
            best = v
    return best


@on_vectors
def previous_starts_as_none(x):
    previous, total = None, np.zeros(len(x))
    for v in x:
        now = x * v
        if previous is not None:
            total += now - previous
        previous = now
    return total, previous


@on_vectors
def number_becomes_array(x):
    total = 0.0
    for v in x:
        total += x * v
    return total


@on_vectors
def first_turn_flag(x):
    first = True
    for v in x:
        if first:
            total, first = x * v, False
        else:
            total = total + v
    return total


@on_vectors
def skips_and_stops(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        if x[i] < 0:
            continue
        if x[i] > 5:
            break
        out[i] = x[i] + i
    return out


@on_vectors
def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key


@on_vectors
def bubble_sort(x):
    swapped, passes = True, 0
    while swapped:
        swapped = False
        for i in range(len(x) - 1):
            if x[i] > x[i + 1]:
                x[i], x[i + 1] = x[i + 1], x[i]
                swapped = True
        passes += 1
    return passes


@on_vectors
def bisect(x):
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        if x[middle] < 1:
            low = middle + 1
        else:
            high = middle
    return low


@on_vectors
def shrinking_view(x):
    while len(x) > 2:
        x[0] += 1
        x = x[1:-1]
    return x


@on_vectors
def halving(x):
    while x.size > 1:
        half = x.size // 2
        x = x[:half] + x[half : 2 * half]
    return x


@on_vectors
def swapped_buffers(x):
    a, b = x, np.zeros_like(x)
    for _ in range(len(x)):
        b[:] = a[::-1] + 1
        a, b = b, a
    return a, b


@on_vectors
def chosen_array(x):
    y = x if x.sum() > 0 else x * 2
    y += 1
    return y


def _clamped(v, limit):
    if v > limit:
        return limit
    if v < -limit:
        return -limit
    return v


@on_vectors
def helper_with_early_returns(x):
    return [_clamped(v, 1.0) for v in x[:1]], sum(_clamped(v, 2) for v in x)


def _position(x, limit):
    for i in range(len(x)):
        for j in range(i):
            if x[i] + x[j] > limit:
                return i, j
    return -1, -1


@on_vectors
def return_from_nested_loops(x):
    i, j = _position(x, 4)
    return i * 10 + j


@on_vectors
def closure_counts(x):
    calls = 0

    def visit(v):
        nonlocal calls
        calls += 1
        return v * calls

    total = 0.0
    for v in x:
        if v > 0:
            total += visit(v)
    return total, calls


@on_vectors
def local_containers(x):
    stats, pair = {"low": 0, "high": 0}, [0.0, 1]
    for v in x:
        if v < 1:
            stats["low"] += 1
        else:
            stats["high"] += 1
            pair[0] += v
    return stats, pair


@on_vectors
def steps_and_directions(x):
    total = 0
    for step in (2, -3):
        for i in range(len(x) - 1 if step < 0 else 0, -1 if step < 0 else len(x), step):
            total = total * 3 + i
    for i, (a, b) in enumerate(zip(reversed(x), x[1:], strict=False), 1):
        total += i * (a > b)
    return total


@on_vectors
def run_time_step(x):
    total = 0
    for v in x:
        for i in range(-2, 7, int(v)):
            total += i
    return total


@on_vectors
def builtins_over_arrays(x):
    return (
        any(v > 5 for v in x),
        all(v < 5 for v in x),
        sum(x),
        max(x, default=-1),
        min((abs(v) for v in x), default=0.0),
        next((i for i, v in enumerate(x) if v < 0), None),
        math.prod(v for v in x if v > 0),
    )


@on_vectors
def largest_by_key(x):
    return max(range(len(x)), key=lambda i: x[i])


@on_vectors
def boolean_operators(x):
    a, b = x[0], x[-1]
    return a > 0 and b, a < 0 or b > 1, not a, 0 < a <= b < 3, (a > 0) & (b > 0), a in (0.5, 3)


@on_vectors
def collected_numbers(x):
    kept, all_of_them = [], [0.0]
    for v in x:
        all_of_them.append(all_of_them[-1] + float(v))
        if v > 0:
            kept.append(float(v))
    return kept, len(kept), np.array(all_of_them), np.array([i * 0.5 for i in range(len(x))])


@on_vectors
def collected_rows(x):
    rows, y = [x.copy()], x
    for _ in range(len(x)):
        y = y * 2
        rows.append(y)
    return np.array(rows), np.stack(rows, axis=1), np.concatenate(rows), np.vstack(rows)


@on_vectors
def collected_ragged(x):
    return np.concatenate([x[:i] * i for i in range(len(x))])


@on_vectors
def collected_in_a_nest(x):
    found = []
    for i in range(len(x)):
        for j in range(len(x)):
            found.append(i * 0.5 - j)
    return np.array(found), np.array([[a * 0.5 + b for a in range(3)] for b in range(len(x) + 1)])


@on_vectors
def collected_until_done(x):
    sizes, size = [], float(abs(x).max(initial=0))
    while size > 0.001:
        size /= 1.5
        sizes.append(size)
    return np.asarray(sizes), sum(sizes)


@on_vectors
def pyramid(x):
    levels = [x]
    for _ in range(len(x) // 3):
        levels.append(levels[-1][::2] * 2)
    return levels


@on_vectors
def product_of_ranges(x):
    total = 0.0
    for i, j in itertools.product(range(len(x)), repeat=2):
        total += x[i] * j
    for i, j in np.ndindex(2, len(x)):
        if x[j] > 5:
            break
        total += i
    return total


@on_vectors
def table_lookups(x):
    weights, total = [0.5, 1.5, -2.0], 0.0
    for v in x:
        total += weights[int(v) % 3]
    arrays = x, x + 1, x * 3, x - 1, x * x
    for k in range(5):
        total += arrays[k].sum()
    return total


@on_vectors
def raises_after_writing(x):
    for i in range(len(x)):
        x[i] += 1
        assert x[i] != 3, f"element {i} is {x[i]:.2f}"
        if x[i] > 9:
            raise KeyError(i)


@on_vectors
def quiet_division(x):
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = x / (x * 0)
        if len(x) and x[0] > 1:
            return ratio
    return -ratio


@on_vectors
def walrus_match_and_del(x):
    if (n := len(x)) > 3:
        y = x[: n - 1]
        del x
        match int(y[0]):
            case 0 | 1:
                return y
            case _:
                return y * 2
    return n


@pytest.mark.parametrize("function", ON_VECTORS, ids=lambda f: f.__name__)
def test_matches_python(function):
    agrees(function, *VECTORS)


def test_a_sum_from_zero_is_one_plain_loop():
    for x in X, X.astype("f4"):
        walked = agrees(running_sum, (x,), exact=True)
        assert [walked.count(kind) for kind in (For, If, Check, Allocate)] == [1, 0, 0, 1]


def test_temporaries_are_not_carried():
    def f(x, out):
        for i in range(len(x)):
            t = x[i] * 2
            row = x * t
            out[i] = row.sum()

    walked = agrees(f, (X, X * 0))
    assert walked.count(Hold) == 0
    assert not any(
        getattr(s, "func", None) and s.func.name == "t" for s in walked.traces[0].program.body
    )


def test_continue_and_early_returns_become_plain_ifs():
    def f(x):
        for i in range(len(x)):
            if x[i] == 2:
                continue
            x[i] = _clamped(x[i], x[0])

    assert agrees(f, (X,)).count(Scope) == 0


def test_trip_counts_do_not_reach_the_program():
    def f(x, turns):
        for _ in range(turns):
            x = x * 0.5 + 1
        return x

    assert len(agrees(f, (X, 3), (X, 0), (X, 40)).traces) == 1


def test_deep_nests_do_not_multiply_the_code():
    def f(n):
        a = 0
        for _ in range(n):
            b = 0
            for _ in range(n):
                c = 0
                for _ in range(n):
                    d = 0
                    for _ in range(n):
                        e = 0
                        for _ in range(n):
                            e += np.float32(0.5)
                        d += e
                    c += d
                b += c
            a += b
        return a

    assert agrees(f, (2,)).count(For) == 5


def test_a_while_on_data_stays_a_loop():
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    walked = agrees(collatz, (27,), (1,), (97,))
    assert (len(walked.traces), walked.count(While)) == (1, 1)


def test_a_counter_that_must_be_constant_unrolls_its_loop():
    def f(x, times):
        for axis in range(times):
            x = x.sum(axis=axis, keepdims=True) + x
        return x

    agrees(f, (np.ones((2, 3, 4)), 3), (np.ones((2, 3, 4)), 2))


def test_recursion():
    def power(x, n):
        return np.ones_like(x) if n == 0 else x * power(x, n - 1)

    agrees(power, (X, 3), (X, 0), (X, 5), (X, 100))


def test_an_array_changed_after_it_was_collected_is_never_copied_early():
    def f(x, turns):
        seen = []
        for _ in range(turns):
            x += 1
            seen.append(x)
        return np.array(seen)

    agrees(f, (X, 100))


def test_an_error_after_a_write_has_the_message_and_the_users_lines():
    def check(value):
        if value > 3:
            raise ValueError(f"{value:.1f} is too big", value)

    def f(x):
        x += 1
        check(x.max())

    with pytest.raises(ValueError, match=r"9\.0 is too big") as caught:
        Walked(f)(X.copy())
    frames = traceback.extract_tb(caught.value.__traceback__)[-2:]
    assert [(frame.name, frame.line[:11]) for frame in frames] == [
        ("f", "check(x.max"),
        ("check", "raise Value"),
    ]


def test_a_path_traced_backwards_is_reversed():
    def f(parents, node):
        path = []
        while node >= 0:
            path.append(int(node))
            node = parents[node]
        backwards = path[::-1]
        path.reverse()
        return path, backwards[1:], np.array(path[:-1])

    parents = np.array([-1, 0, 1, 1, 3])
    agrees(f, (parents, 4), (parents, 2))


def test_dict_views_follow_their_dict():
    def f(x):
        parts = {"a": x, "b": x * 2}
        values = parts.values()
        for name, value in parts.items():
            parts[name] = value + parts["a"]
        return sum(values)

    agrees(f, (X,))


def test_a_failed_check_after_a_write_points_at_its_line():
    def f(x, positions):
        x += 1
        return x[positions] + 1

    with pytest.raises(IndexError) as caught:
        Walked(f)(X.copy(), np.array([99]))
    assert traceback.extract_tb(caught.value.__traceback__)[-1].line == "return x[positions] + 1"


def test_a_value_that_only_some_arms_update_does_not_multiply_the_code():
    def walk(x, steps):
        for step in steps:
            if step < 0:
                x = x * 1.5
            elif step < 1:
                x = step
            else:
                x = x + step
        return x

    steps = tuple(float(k % 4 - 1) for k in range(22))
    assert kernel(walk, strict=True)(2.0, steps) == walk(2.0, steps)
