"""`try`, `match` and `:=`: the same results as Python, and without its help."""

import math

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import agrees, outcome
from tracer.traces.refusals import Unsupported

FLOATS = np.array([2.0, 0.0, -1.0, 800.0, np.nan, np.inf, 0.5, -1e200])
INTS = np.array([3, 0, -9, 7, 1, 12, -1, 2])


def by_class(x, k):
    out, errors = np.zeros(len(x)), [0, 0, 0]
    for i in range(len(x)):
        try:
            value = float(x[k[i]])
            out[i] = 1 / value
            out[i] += math.sqrt(value) + math.exp(value)
        except IndexError:
            errors[0] += 1
            continue
        except (ZeroDivisionError, ValueError):
            errors[1] += 1
        except ArithmeticError:
            errors[2] += 1
        else:
            out[i] *= 2
        out[i] += 1
    return out, errors


def classes_of_errors(x, k):
    seen = np.zeros((len(x), 6), int)
    for i in range(len(x)):
        a, n = float(x[i]), int(k[i])
        for j in range(6):
            try:
                if j == 0:
                    seen[i, j] = -(int(min(a, 9.0) if -9 < a < 1e9 else a * 0 + a % 2) > 0)
                elif j == 1:
                    seen[i, j] = -(a**n > 1)
                elif j == 2:
                    seen[i, j] = -(math.pow(a, n / 2) > 1)
                elif j == 3:
                    seen[i, j] = -abs(5 // n + math.isqrt(n))
                elif j == 4:
                    np.zeros(1, np.int8)[0] = n * 20
                else:
                    seen[i, j] = -(math.cosh(a) + math.log(a) > 0)
            except ValueError:
                seen[i, j] = 1
            except OverflowError:
                seen[i, j] = 2
            except ZeroDivisionError:
                seen[i, j] = 3
    return seen


def until_the_end(x, k):
    i, steps = 0, []
    try:
        while True:
            steps.append(k[i])
            i += 3
    except IndexError:
        return i, steps


def every_way_out(x, k):
    count = 0
    for i in range(len(k)):
        try:
            if k[i] == 0:
                continue
            if k[i] == 12:
                break
            if k[i] == 5:
                return count
            count += 6 // (int(k[i]) - 4)
        finally:
            count += 100
            x[i] = count
    return -count


def error_in_a_handler(x, k):
    total = 0
    for n in k:
        try:
            try:
                total += int(k[n])
            except IndexError:
                total += 1 // int(n + 9)
                raise
            except ZeroDivisionError:
                total = -1000
            finally:
                total += 10
        except LookupError as error:
            total += 100 * isinstance(error, IndexError)
        except Exception as error:
            total += 1000 * (type(error) is ZeroDivisionError)
    return total


class Found(Exception):
    def __init__(self, where, value):
        super().__init__(f"found at {where}")
        self.where, self.value = where, value


class Empty(ValueError):
    pass


def search(k, least):
    for i in range(len(k)):
        if k[i] > least:
            raise Found(i, k[i])
    raise Empty(least, "nothing")


def own_exceptions(x, k):
    total = 0
    for least in k:
        try:
            search(k, least)
        except Found as found:
            total += found.where * found.value
        except ValueError as error:
            total -= error.args[0]
    return total


def raised_again(x, k):
    x[0] = 1
    try:
        search(k, 10)
    except Found:
        x[1] = 2
        raise
    except Empty as error:
        raise KeyError("none") from error


def message(x, k):
    try:
        return x[k[2]]
    except IndexError as error:
        return f"failed: {error}"


def settled_while_tracing(x, k):
    try:
        scale = {"a": 1}["b"]
    except KeyError:
        scale = 2
    try:
        n = len(scale)
    except TypeError:
        n = 1
    try:
        assert k[0] > 2, "small"
    except AssertionError:
        n += 1
    return x * scale * n


def on_arrays(x, k):
    out = np.zeros(2)
    for i in range(len(k) - 1):
        try:
            step = np.linalg.solve(np.array([[1.0, k[i]], [k[i + 1], 0]]), np.ones(2))
            step = step * np.arange(8)[k[i : i + 2]]
        except np.linalg.LinAlgError:
            step = np.ones(2)
        except IndexError:
            step = out
        out = out + step
    return out


def left_unbound(x, k):
    try:  # noqa: SIM105
        value = k[k[2]]
    except IndexError:
        pass
    return value


def finally_overrides(x, k):
    try:
        return k[k[2]]
    finally:
        if k[0] == 3:
            return -1  # noqa: B012


def under_errstate(x, k):
    total = 0.0
    for n in k:
        try:
            with np.errstate(all="ignore"):
                total += np.isinf(1 / x[n])
        except IndexError:
            total += 0.5
    return total


class Point:
    __match_args__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y


def patterns(x, k):
    out = np.zeros(len(k))
    for i in range(len(k)):
        subject = (k[i] % 3, k[i]) if k[i] > 0 else Point(k[i], i) if k[i] < 0 else None
        match subject:
            case (0, n) if n > 5:
                out[i] = n
            case (1 | 2) as r, n:
                out[i] = r * n
            case [first, *rest]:
                out[i] = first + len(rest)
            case Point(-1, y) | Point(y, 2):
                out[i] = y + 0.5
            case Point(x=n):
                out[i] = n
            case None:
                out[i] = -7
    match {"kind": "sum", "of": x, "by": 2}:
        case {"kind": "max"} | [_] | str():
            return None
        case {"kind": str(kind), "of": np.ndarray(ndim=1) as values, **others}:
            return out, kind, values is x, others


def named(x, k):
    total, i = 0, 0
    while (n := k[i]) != 1:
        if (half := n // 2) > 0 and (rest := n - half) > 1:
            total += half * rest
        i += 1
    return total, n, [y for v in k if (y := v * 2) > 3], y


CASES = [
    *(by_class, classes_of_errors, until_the_end, every_way_out, error_in_a_handler),
    *(own_exceptions, raised_again, message, settled_while_tracing, on_arrays, left_unbound),
    *(finally_overrides, under_errstate, patterns, named),
]
CALLS = [(FLOATS, INTS), (FLOATS, INTS[::-1].copy()), (FLOATS, np.arange(8)), (FLOATS, INTS % 6)]


@pytest.mark.parametrize("function", CASES)
def test_agrees_with_python(function):
    with np.errstate(all="ignore"):
        agrees(function, *CALLS)


@pytest.mark.parametrize("function", [by_class, classes_of_errors, every_way_out])
@pytest.mark.filterwarnings("error")
def test_compiled(function):
    compiled = kernel(function, strict=True)
    for args in CALLS:
        assert_same(outcome(function, args), outcome(compiled, args))


def test_an_exception_keeps_its_parts_through_a_handler():
    with pytest.raises(Found, match="found at 5") as caught:
        agrees(raised_again)(FLOATS.copy(), INTS)
    assert (caught.value.where, caught.value.value) == (5, 12)
    with pytest.raises(KeyError) as caught:
        agrees(raised_again)(FLOATS.copy(), INTS % 6)
    assert caught.value.__cause__.args == (10, "nothing")


def test_an_error_of_unknown_class_is_left_to_python():
    def store(x, k):
        for i in range(len(x)):
            try:
                k[i] += 1
                k[i] = x[i]
            except (ValueError, OverflowError):
                k[i] -= 5

    assert agrees(store, (FLOATS, INTS), may_rerun=True).reruns == 1


def test_python_waits_for_interrupts():
    def patient(x):
        try:
            return x.sum()
        except KeyboardInterrupt:
            return 0

    with pytest.raises(Unsupported, match="KeyboardInterrupt"):
        agrees(patient, (FLOATS,))


def test_a_region_holds_a_whole_loop_with_them(capsys):
    def noisy(k):
        print(end="")
        total = 0
        for i in range(len(k)):
            try:
                last = i
                total += k[k[i]]
            except IndexError:
                match i % 2:
                    case 0 if (twice := 2 * i) > 2:
                        total += twice
                    case other:
                        total -= other
        print(total, last)

    noisy(INTS)
    (split := kernel(noisy))(INTS)
    first, second = capsys.readouterr().out.splitlines()
    assert first == second
    assert [
        part.last_line - part.first_line for part in split.dispatcher.regions.splitter.parts
    ] == [10]


def test_a_catch_all_gets_the_memory_error_of_a_huge_array():
    def f(x, sizes):
        x += 1
        try:
            return np.ones(sizes[0]) + x[0]
        except Exception:
            return x * 2

    fast = kernel(f)
    for size in 5, 2**44, 7:
        ours, theirs = np.ones(3), np.ones(3)
        assert_same((f(theirs, np.array([size])), theirs), (fast(ours, np.array([size])), ours))
    assert fast.cache_info().fallbacks == 1
