"""Native: a call of a decorated function, from its arguments to its result."""

from __future__ import annotations

from lower.cpu.abi import FLAG_SHIFT
from lower.cpu.entry.objects import (
    BYTES_DATA,
    ERROR_STATE,
    MASK_BITS,
    PY_EQ,
    TUPLE_ITEMS,
    WARN_MASK,
    Py_True,
    PyContextVar_Get,
    PyExc_Exception,
    PyObject_RichCompareBool,
    PyObject_Vectorcall,
)
from lower.cpu.entry.plan import ExitValue, Plan, Table
from lower.cpu.entry.steps import Frame, perform, unwind
from lower.cpu.native.capi import (
    Py_DecRef,
    Py_IncRef,
    PyErr_Clear,
    PyErr_ExceptionMatches,
    PyErr_Occurred,
)
from lower.cpu.native.words import NULL, WORD, Word, inline, stack
from lower.cpu.runtime.run import accel_run
from tracer.ir.program import MISS, RERUN

USE_PYTHON = -1


def accel_enter(state: Word, arguments: Word, positional: Word, keywords: Word) -> Word:
    """A METH_FASTCALL | METH_KEYWORDS function. Its `self` is a tuple that starts with a bytes
    object, which holds the Table's address.
    """
    mask_holder = stack(WORD)
    frame = stack(Frame.BYTES)
    table: Table = ((state + TUPLE_ITEMS)[0] + BYTES_DATA)[0]
    watched = watched_flags(mask_holder)
    if watched == USE_PYTHON:
        return fall_back(table, table.plain, arguments, positional, keywords)

    named = keywords.length if keywords else 0
    given = positional + named
    frame.objects = stack(table.depth * WORD)
    cells = stack(2 * table.cell_bytes)
    for k in range(min(given, table.depth)):
        frame.objects[k] = arguments[k]
    frame.height = given

    for k in range(table.plan_count):
        plan = table.plans[k]
        if plan.positional != positional or not same_keywords(plan, keywords, named):
            continue
        frame.cells = cells
        if not perform(frame, plan.guards):
            unwind(frame, given)
            if PyErr_Occurred():
                if not PyErr_ExceptionMatches(PyExc_Exception):
                    return NULL
                PyErr_Clear()
            continue
        if not plan.kernel:
            unwind(frame, given)
            return fall_back(table, plan.delegate, arguments, positional, keywords)

        frame.cells = cells + table.cell_bytes
        status = accel_run(plan.kernel, cells, frame.cells, watched)
        code = status >> FLAG_SHIFT
        result = USE_PYTHON if code == RERUN else NULL
        if code >= 0:
            report = plan.reports[status & watched] if status & watched else NULL
            exit_value = plan.endings + code * ExitValue.BYTES
            result = finish(frame, exit_value, report, arguments, positional, keywords)
        unwind(frame, given)
        if result == USE_PYTHON:
            plain = plan.delegate if code == RERUN else table.plain
            return fall_back(table, plain, arguments, positional, keywords)
        if code != MISS:
            table.counts.hits += 1
            return result

    if table.otherwise_counts:
        return PyObject_Vectorcall(table.otherwise, arguments, positional, keywords)
    return fall_back(table, table.otherwise, arguments, positional, keywords)


def accel_forward(holder: Word, arguments: Word, count: Word, keywords: Word) -> Word:
    """A vectorcall function, for an object whose next word after that pointer is a callable."""
    destination = holder[3] if holder[3] else Py_True  # which raises TypeError
    Py_IncRef(destination)  # the call may replace it
    result = PyObject_Vectorcall(destination, arguments, count, keywords)
    Py_DecRef(destination)
    return result


def fall_back(table: Table, function: Word, arguments: Word, count: Word, keywords: Word) -> Word:
    table.counts.hits += 1
    table.counts.fallbacks += 1
    return PyObject_Vectorcall(function, arguments, count, keywords)


@inline
def watched_flags(holder: Word) -> Word:
    """The flags that np.errstate wants warnings for, or USE_PYTHON if it wants more than that."""
    PyContextVar_Get(ERROR_STATE, NULL, holder)
    mask = holder[0].contents[0] & MASK_BITS
    Py_DecRef(holder[0])
    return USE_PYTHON if mask & ~WARN_MASK else mask & 1 | mask >> 2 & 2 | mask >> 6 & 8


@inline
def same_keywords(plan: Plan, keywords: Word, count: Word) -> Word:
    if not count or not plan.keywords:
        return not count and not plan.keywords
    return PyObject_RichCompareBool(plan.keywords, keywords, PY_EQ) == 1


@inline
def finish(
    frame: Frame,
    exit_value: ExitValue,
    report: Word,
    arguments: Word,
    positional: Word,
    keywords: Word,
) -> Word:
    """A new reference to the result, null for an exception, or USE_PYTHON."""
    perform(frame, exit_value.adoption)
    if PyErr_Occurred():  # one of NumPy's loops raised
        return NULL
    if report:
        rerun = PyObject_Vectorcall(report, arguments, positional, keywords)
        Py_DecRef(rerun)
        if not rerun or rerun == Py_True:
            return USE_PYTHON if rerun else NULL
    result = perform(frame, exit_value.result_expr)
    Py_IncRef(result)
    return result
