"""Structured arrays, packed and aligned."""

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import Walked

FIELDS = [
    *(("flag", "?"), ("mass", "f8"), ("count", "i4"), ("place", "f4", (3,)), ("name", "S3")),
    *(("when", "M8[s]"), ("wave", "c16"), ("inner", [("low", "i2"), ("high", "f8")])),
]
DTYPES = {"packed": np.dtype(FIELDS), "aligned": np.dtype(FIELDS, align=True)}


def table(dtype, n=21):
    rows, rng = np.zeros(n, dtype), np.random.default_rng(n)
    rows["flag"], rows["name"] = rng.random(n) < 0.5, b"abc"
    for column in (
        *(rows[name] for name in ("mass", "count", "place", "wave")),
        rows["inner"]["high"],
    ):
        column[...] = rng.integers(-9, 9, column.shape)
    rows["when"] = rng.integers(0, 10**9, n)
    return rows


def columns(rows):
    rows["mass"] = np.where(rows["flag"], rows["mass"] * rows["count"], 0.5)
    rows["place"] += rows["mass"][:, None]
    rows["count"][1:] = rows["count"][:-1]
    rows["inner"]["low"] = rows["count"]
    rows["wave"] *= 1j
    rows["when"] += np.timedelta64(2, "h")
    return rows["place"].sum(axis=0), rows["place"] @ np.ones(3), rows["when"].max(), rows.shape


def one_by_one(rows):
    total, best = 0.0, rows[0]
    for i, row in enumerate(rows):
        if row["flag"]:
            row["count"] += i
            row["place"][i % 3] = row[1]
        total += rows[i - 1]["mass"] * row["inner"]["high"] + row["place"].max()
        if row["mass"] > best["mass"]:
            best = row
    best["mass"] = -1
    return total, best, len(best)


def moved(rows):
    chosen, picked = rows[rows["mass"] > 0], rows[rows["count"] % 5]
    chosen["mass"] *= 2
    return chosen, picked["count"], rows[::-2].copy(), np.roll(rows, 2), rows[2:5], rows


def made(rows):
    out = np.zeros(len(rows), [("id", "u1"), ("xy", "f8", 2), ("weight", "f4")])
    for i in range(len(rows)):
        out[i] = (i, rows["place"][i, :2], rows[i]["mass"])
    out[0], out[1] = out[1], out[0]
    out[out["weight"] < 0] = 7
    few = np.array([(1, 2.5), (3, rows[0]["mass"])], dtype=[("a", int), ("b", float)])
    number, value = few[1]
    return out, out["xy"], np.concatenate([out, out[:2]]), number + value


def several_fields(rows):
    part = rows[["mass", "count"]]
    part[1:] = part[:-1]
    return part["mass"].sum(), rows.dtype.names


def by_attribute(rows):
    rows.mass += rows.count
    rows[2].count = rows[1].mass
    return rows.place[:, 0], rows[1:]


def agree(function, runner, rows):
    theirs, ours = rows.copy(), rows.copy()
    for view in (lambda a: a, lambda a: a[::-2]):
        assert_same(function(view(theirs)), runner(view(ours)))
        assert_same(theirs, ours)


@pytest.mark.parametrize("layout", DTYPES)
@pytest.mark.parametrize("function", [columns, one_by_one, moved, made, several_fields])
def test_agrees_with_numpy(function, layout):
    agree(function, walked := Walked(function), table(DTYPES[layout]))
    assert not walked.reruns


@pytest.mark.parametrize("function", [columns, one_by_one])
def test_compiled(function):
    compiled, rows = kernel(function, strict=True), table(DTYPES["packed"], 70)
    theirs = rows.copy()
    for _ in range(2):
        assert_same((function(theirs), theirs), (compiled(rows), rows))


def test_a_recarray():
    agree(by_attribute, Walked(by_attribute), table(DTYPES["packed"]).view(np.recarray))


def test_results_share_memory_as_in_numpy():
    rows = table(DTYPES["packed"])
    *_, part, whole = Walked(moved)(rows)
    assert whole is rows and np.shares_memory(part, rows)
    out, xy, *_ = Walked(made)(rows)
    xy[3] = 99
    assert out[3]["xy"].tolist() == [99, 99]


def test_a_field_that_is_also_an_argument():
    def shift(rows, mass):
        rows["mass"][1:] = mass[:-1] * 2
        return mass.sum()

    theirs, ours = table(DTYPES["aligned"]), table(DTYPES["aligned"])
    assert_same((shift(theirs, theirs["mass"]), theirs), (Walked(shift)(ours, ours["mass"]), ours))


def test_writes_to_packed_fields_are_undone():
    def grow(rows, base):
        for row in rows:
            row["mass"] += 1
            base *= int(row["count"]) % 5 + 2
        return base

    theirs, ours = table(DTYPES["packed"], 70), table(DTYPES["packed"], 70)
    assert grow(theirs, 3) == kernel(grow, strict=True)(ours, 3)
    assert_same(theirs, ours)


def test_explain_names_the_fields_and_other_back_ends_refuse_them():
    report = kernel(lambda rows: rows["mass"].sum()).explain(table(DTYPES["packed"]))
    assert "rows: records(flag, mass, count, " in str(report)
    assert "structured array" in report.code("cuda")
    with pytest.raises(ValueError, match="structured array"):
        report.code("c")


def test_one_record_under_two_names_comes_back_as_one_object():
    def greatest(table):
        best = same = other = table[0]
        for k, row in enumerate(table):
            if row["a"] > best["a"]:
                best, same, other = row, row, table[k]
        return best, same, other

    best, same, other = kernel(greatest, strict=True)(np.array([(1,), (5,), (2,)], [("a", "f8")]))
    assert best is same
    assert best is not other
