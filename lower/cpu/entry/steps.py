"""Native: the interpreter of a plan's steps."""

from __future__ import annotations

from lower.cpu.entry.objects import (
    PY_EQ,
    SWAPPED,
    TUPLE_ITEMS,
    Py_False,
    Py_True,
    PyDict_GetItemWithError,
    PyDict_Type,
    PyErr_GivenExceptionMatches,
    PyFloat_FromDouble,
    PyFunction_GetCode,
    PyList_Type,
    PyLong_AsLongLongAndOverflow,
    PyLong_FromLongLong,
    PyLong_Type,
    PyModule_Type,
    PyObject_GetAttr,
    PyObject_GetItem,
    PyObject_RichCompareBool,
    PyObject_Size,
    PyObject_Vectorcall,
    PySequence_Contains,
    PyTuple_New,
    PyTuple_Type,
)
from lower.cpu.entry.plan import MAX_DEPTH, Do, Step
from lower.cpu.native.capi import (
    WARNS_OF_WRITES_BIT,
    WRITEABLE,
    Object,
    Py_DecRef,
    Py_IncRef,
    PyArray_NewFromDescr,
    PyArray_Scalar,
    PyArray_SetBaseObject,
    PyArray_Type,
)
from lower.cpu.native.libc import memcmp
from lower.cpu.native.words import NULL, WORD, Record, Word, address_of, inline, stack


class Frame(Record):
    objects: Word  # the stack; it owns all but the call's arguments
    height: Word
    cells: Word


@inline
def named(objects: Word, name: Word) -> Word:
    return objects[name] if name < MAX_DEPTH else name


@inline
def unwind(frame: Frame, height: Word) -> None:
    while frame.height > height:
        frame.height -= 1
        Py_DecRef(frame.objects[frame.height])


def perform(frame: Frame, step: Word) -> Word:
    """The outcome, borrowed; or null if a step fails, which may leave an exception set."""
    objects = frame.objects
    step -= Step.BYTES
    while True:
        step += Step.BYTES
        subject = named(objects, step.subject)
        made = NULL
        match step.action:
            case Do.END:
                return subject
            case Do.ATTRIBUTE:
                made = PyObject_GetAttr(subject, step.operand)
            case Do.MEMBER:
                if subject.ob_type == PyModule_Type:
                    made = PyDict_GetItemWithError(subject.contents, step.operand)
                    Py_IncRef(made)
                if not made:
                    made = PyObject_GetAttr(subject, step.operand)
            case Do.ITEM:
                if subject.ob_type == PyDict_Type:
                    made = PyDict_GetItemWithError(subject, step.operand)
                    Py_IncRef(made)
                else:
                    made = PyObject_GetItem(subject, step.operand)
            case Do.CONTENTS:
                made = subject.contents
                Py_IncRef(made)
            case Do.CODE:
                made = PyFunction_GetCode(subject)
                Py_IncRef(made)
            case Do.CALL:
                made = call_with_items(subject, step, objects)
            case Do.VIEW:
                made = view_of_items(subject, step, objects)
            case Do.WORDS:
                made = words_of(subject, step)
            case Do.TUPLE:
                made = tuple_of_items(step, objects)
            case Do.ADOPT:
                made = (frame.cells + step.cell)[0]
            case Do.FLOAT:
                made = PyFloat_FromDouble((frame.cells + step.cell)[0])
            case Do.INT:
                made = PyLong_FromLongLong((frame.cells + step.cell)[0])
            case Do.SCALAR:
                made = PyArray_Scalar(frame.cells + step.cell, subject, NULL)
            case Do.IS:
                if subject == named(objects, step.operand):
                    continue
            case Do.IS_NOT:
                if subject != named(objects, step.operand):
                    continue
            case Do.HAS_TYPE:
                if subject.ob_type == step.operand:
                    continue
            case Do.EQUALS:
                if subject == step.operand or equal(subject, step.operand, step.count):
                    continue
            case Do.HAS_LENGTH:
                if PyObject_Size(subject) == step.count:
                    continue
            case Do.LACKS:
                if PySequence_Contains(subject, step.operand) == 0:
                    continue
            case Do.DISJOINT:
                other = named(objects, step.operand)
                if are_disjoint(subject, other, step.detail):
                    continue
            case Do.NO_ERROR_FILTER:
                if no_error_filter(subject, step.operand, step.detail):
                    continue
            case Do.BIND_ARRAY:
                if bind_array(subject, step, frame.cells):
                    continue
            case Do.BIND_BYTES:
                if subject.ob_type == step.operand:
                    (frame.cells + step.cell)[0] = subject.contents
                    if step.count > WORD:
                        (frame.cells + step.cell)[1] = subject.imaginary
                    continue
            case Do.BIND_INT:
                if subject.ob_type == PyLong_Type and bind_int(subject, frame.cells + step.cell):
                    continue
            case Do.BIND_BOOL:
                (frame.cells + step.cell)[0] = subject == Py_True
                if subject == Py_True or subject == Py_False:  # noqa: SIM109
                    continue
        if not made:
            return NULL
        objects[frame.height] = made
        frame.height += 1


def call_with_items(function: Word, step: Step, objects: Word) -> Word:
    arguments = stack(step.count * WORD)
    for k in range(step.count):
        arguments[k] = named(objects, step.items[k])
    return PyObject_Vectorcall(function, arguments, step.count, NULL)


def view_of_items(rebuild: Word, step: Step, objects: Word) -> Word:
    owner = named(objects, step.items[0])
    dtype = named(objects, step.items[2])
    shape = named(objects, step.items[4])
    strides = named(objects, step.items[5])
    writeable = named(objects, step.items[6])
    numbers = stack((2 * shape.length + 1) * WORD)
    is_usual = owner.ob_type == PyArray_Type and named(objects, step.items[1]) == Py_False
    is_usual = is_usual and (writeable == Py_True or writeable == Py_False)  # noqa: SIM109
    is_usual = is_usual and not owner.array_flags >> WARNS_OF_WRITES_BIT
    is_usual = is_usual and bind_int(named(objects, step.items[3]), numbers)
    extents = numbers + WORD
    steps = extents + shape.length * WORD
    for axis in range(shape.length):
        is_usual = is_usual and bind_int((shape + TUPLE_ITEMS)[axis], extents + axis * WORD)
        is_usual = is_usual and bind_int((strides + TUPLE_ITEMS)[axis], steps + axis * WORD)
    if not is_usual:
        return call_with_items(rebuild, step, objects)
    if has_zero(extents, shape.length):
        numbers[0] = 0
    elif has_zero(owner.array_extents, owner.array_rank):
        return call_with_items(rebuild, step, objects)
    Py_IncRef(dtype)  # the array takes over a reference
    data = owner.array_data + numbers[0]
    flags = owner.array_flags & WRITEABLE if writeable == Py_True else 0
    made = PyArray_NewFromDescr(
        PyArray_Type, dtype, shape.length, extents, steps, data, flags, NULL
    )
    if made:
        Py_IncRef(owner)
        PyArray_SetBaseObject(made, owner)
    return made


def has_zero(words: Word, count: Word) -> Word:
    for k in range(count):  # noqa: SIM110
        if not words[k]:
            return True
    return False


def words_of(owner: Word, step: Word) -> Word:
    Py_IncRef(step.operand)  # the array takes over a reference to its dtype
    extents = address_of(step.count)
    made = PyArray_NewFromDescr(
        PyArray_Type, step.operand, 1, extents, NULL, owner + step.cell, WRITEABLE, NULL
    )
    if made:
        Py_IncRef(owner)
        made.array_base = owner
    return made


def tuple_of_items(step: Step, objects: Word) -> Word:
    made = PyTuple_New(step.count)
    if made:
        for k in range(step.count):
            item = named(objects, step.items[k])
            Py_IncRef(item)
            (made + TUPLE_ITEMS)[k] = item
    return made


def equal(a: Word, b: Word, size: Word) -> Word:
    if a.ob_type != b.ob_type:
        return False
    if size:
        return memcmp(a + Object.BYTES, b + Object.BYTES, size) == 0
    return PyObject_RichCompareBool(a, b, PY_EQ) == 1


def are_disjoint(a: Word, b: Word, meet_in_a_file: Word) -> Word:
    if not lies_below(a, b) and not lies_below(b, a):
        return False
    if has_own_memory(a) or has_own_memory(b):
        return True
    pair = stack(2 * WORD)
    pair[0] = a
    pair[1] = b
    answer = PyObject_Vectorcall(meet_in_a_file, pair, 2, NULL)
    Py_DecRef(answer)
    return answer == Py_False


def has_own_memory(array: Word) -> Word:
    """Or is a view of an array that has."""
    base = array.array_base
    return not base or (base.ob_type == PyArray_Type and not base.array_base)


def lies_below(lower: Word, upper: Word) -> Word:
    """Whether one array ends before the other starts, or is empty."""
    end = lower.array_data + lower.array_dtype.item_bytes
    for axis in range(lower.array_rank):
        if not lower.array_extents[axis]:
            return True
        end += max(0, (lower.array_extents[axis] - 1) * lower.array_strides[axis])
    start = upper.array_data
    for axis in range(upper.array_rank):
        start += min(0, (upper.array_extents[axis] - 1) * upper.array_strides[axis])
    return end <= start


def no_error_filter(filters: Word, category: Word, error: Word) -> Word:
    if filters.ob_type != PyList_Type:
        return False
    for k in range(filters.length):
        entry = filters.list_items[k]
        if entry.ob_type != PyTuple_Type or entry.length < 3:
            return False
        fields = entry + TUPLE_ITEMS  # action, message, category, ...
        if fields[0].ob_type != error.ob_type:
            return False
        if fields[0].length != error.length:  # which spares most filters a call
            continue
        is_error = PyObject_RichCompareBool(fields[0], error, PY_EQ)
        if is_error and PyErr_GivenExceptionMatches(category, fields[2]):
            return False
    return True


@inline
def bind_array(array: Word, step: Word, cells: Word) -> Word:
    rank = step.count >> 1
    if array.ob_type != PyArray_Type or array.array_rank != rank:
        return False
    if array.array_flags & step.detail != step.detail:
        return False
    if step.detail & WRITEABLE and array.array_flags >> WARNS_OF_WRITES_BIT:
        return False
    dtype = array.array_dtype
    if dtype != step.operand and not same_dtype(dtype, step.operand):
        return False
    (cells + step.cell)[0] = array.array_data
    (cells + step.cell)[1] = array
    size = dtype.item_bytes
    for axis in range(rank):
        stride = array.array_strides[axis]
        if stride & (size - 1):
            return False
        (cells + step.items[axis])[0] = array.array_extents[axis]
        (cells + step.items[rank + axis])[0] = 1 if stride == size else stride // size
    return True


def same_dtype(given: Word, wanted: Word) -> Word:
    """An unpickled array, for one, has a dtype object of its own."""
    is_plain = given.byte_order != SWAPPED and not given.dtype_metadata
    return is_plain and given.type_number == wanted.type_number


def bind_int(number: Word, cell: Word) -> Word:
    overflow = stack(WORD)
    overflow[0] = 0
    cell[0] = PyLong_AsLongLongAndOverflow(number, overflow)
    return not overflow[0]
