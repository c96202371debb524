"""Records behave as the dataclasses that they stand in for."""

from dataclasses import dataclass, field, fields, replace

import pytest

from tracer.ir import records
from tracer.ir.records import record

pytestmark = pytest.mark.parametrize("decorator", [dataclass, record])


def test_defaults_factories_and_inherited_keywords(decorator):
    @decorator
    class Base:
        line: int = field(default=0, kw_only=True)

    @decorator
    class Child(Base):
        name: str
        items: list = field(default_factory=list)

    first, second = Child("a", line=3), Child("a")
    assert [f.name for f in fields(first)] == ["line", "name", "items"]
    assert repr(first).endswith("Child(line=3, name='a', items=[])")
    assert first.items is not second.items
    assert first != second and replace(first, line=0) == second
    assert records.replace(first, name="b") == Child("b", line=3)
    assert records.replace(first, line=0) == second
    with pytest.raises(TypeError):
        records.replace(first, colour=0)
    assert Base().line == 0 and Child.__match_args__ == ("name", "items")
    with pytest.raises(TypeError):
        Child("a", [], 3)
    with pytest.raises(TypeError, match="unhashable"):
        hash(first)


def test_frozen_records_compare_by_type_and_compared_fields(decorator):
    @decorator(frozen=True)
    class Point:
        x: int
        note: str = field(default="", compare=False)

    @decorator(frozen=True)
    class Other(Point):
        pass

    assert len({Point(1, "a"), Point(1, "b"), Point(2), Other(1)}) == 3


def test_identity_and_own_methods_are_kept(decorator):
    @decorator(frozen=True, eq=False)
    class Node:
        def __repr__(self):
            return "node"

    assert len({Node(), Node()}) == 2
    assert repr(Node()) == "node"
