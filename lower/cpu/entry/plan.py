"""The tables that the native entry interprets, and how to write them.

A plan says what to do with one kind of call. Its steps work on a stack of Python objects, which
starts as the call's arguments. A step names an object by its place on that stack, or, for one that
the plan keeps alive, by its address.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from enum import IntEnum, auto

from lower.cpu.native.words import FIELDS, WORD, Record, Word

MAX_DEPTH = 4096  # of the stack; no object has an address below this


class Do(IntEnum):
    """The steps. Each has a `subject`, and the comments give the meaning of its other fields."""

    # These push an object.
    ATTRIBUTE = auto()  # operand: the name
    MEMBER = auto()  # the same, for a name that the type of modules does not define
    ITEM = auto()  # operand: the key
    CONTENTS = auto()  # of a closure's cell
    CODE = auto()  # of a function
    CALL = auto()  # items: the arguments
    VIEW = auto()  # the same for `rebuild_view`, whose usual case needs no Python
    WORDS = auto()  # an array over the subject itself; operand: dtype; cell: its start; count
    TUPLE = auto()  # items
    ADOPT = auto()  # cell: a new reference to an array
    FLOAT = auto()  # cell: a float64
    INT = auto()  # cell: an int64
    SCALAR = auto()  # cell: a number of the dtype that is the subject
    # These pass or fail.
    IS = auto()  # operand
    IS_NOT = auto()  # operand
    HAS_TYPE = auto()  # operand
    EQUALS = auto()  # operand; count: how many of a number's bytes to compare, or 0 to use ==
    HAS_LENGTH = auto()  # count
    LACKS = auto()  # operand
    DISJOINT = auto()  # operand; detail: tells whether two arrays meet in a mapped file
    NO_ERROR_FILTER = auto()  # in this list of filters; operand: a category; detail: "error"
    # These also fill cells.
    BIND_ARRAY = auto()  # operand: dtype; detail: flags; cell; items: cells of extents, strides
    BIND_BYTES = auto()  # operand: the type; count: the bytes of its number; cell
    BIND_INT = auto()  # cell
    BIND_BOOL = auto()  # cell
    END = auto()  # the subject is the outcome


class Step(Record):
    action: Word
    subject: Word
    operand: Word
    detail: Word
    cell: Word  # an offset in bytes
    count: Word  # of items, where there are any
    items: Word


class ExitValue(Record):
    """What follows one exit code."""

    adoption: Word  # steps that take over the exit's arrays, and cannot fail
    result_expr: Word  # steps that build the result


class Plan(Record):
    positional: Word
    keywords: Word  # a tuple of names, or null
    guards: Word
    kernel: Word  # its address, or null to call `delegate`
    delegate: Word  # also called if the kernel ends in RERUN
    endings: Word  # by exit code
    # By the flags to warn of. Each takes the call's arguments, and says whether `plain` must run.
    reports: Word


class Table(Record):
    counts: Word
    plain: Word  # the undecorated function
    otherwise: Word  # called when no plan fits
    otherwise_counts: Word  # whether it counts the call itself
    depth: Word  # of the stack
    cell_bytes: Word
    plan_count: Word
    plans: Word


class Counts(Record):
    hits: Word
    missed_calls: Word
    fallbacks: Word


class Writer:
    """Lays out words in memory, and keeps alive all that they point to."""

    def __init__(self) -> None:
        self.kept: list[object] = []

    def reference(self, value: object) -> int:
        self.kept.append(value)
        return id(value)

    def words(self, values: Iterable[int]) -> int:
        memory = array("q", values)
        self.kept.append(memory)
        return memory.buffer_info()[0]

    def records(self, kind: type[Record], rows: Iterable[dict[str, int]]) -> int:
        """Consecutive records, with zero in each field that a row leaves out."""
        values: list[int] = []
        for row in rows:
            record = [0] * (kind.BYTES // WORD)
            for name, value in row.items():
                record[FIELDS[name][0] // WORD] = value
            values += record
        return self.words(values)
