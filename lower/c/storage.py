"""Acquiring, sharing and releasing memory.

Each Func or Slot that can refer to counted storage has a *handle*: a variable that holds one count
of that storage, or null. Every way out releases them all.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lower.c.expressions import Expressions
from lower.c.helpers import Library
from lower.c.numbers import stored_type
from lower.loops.ir import Acquire, Memory, Release
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Poly
from tracer.ir.program import Block, Hold, HoldItem, Slot, Take, TakeItem
from tracer.ir.walk import statements_in

_DEFINITIONS = {
    "release": """\
typedef struct {
    size_t references;
    AccelArray array;
} storage;

static inline void release(storage **handle)
{
    if (*handle && --(*handle)->references == 0)
        free((*handle)->array.memory);
    *handle = NULL;
}""",
    "share": """\
static inline void share(storage **handle, storage *shared)
{
    shared->references++;
    release(handle);
    *handle = shared;
}""",
    "release_items": """\
typedef struct {
    struct item { storage *handle; void *data; } *items;
    int64_t count, room;
} item_list;

static inline void release_items(item_list *list)
{
    while (list->count > 0)
        release(&list->items[--list->count].handle);
    free(list->items);
}""",
    "hold_item": """\
/* Replaces an item, or adds one after the last. False if there is no memory for it. */
static inline bool hold_item(item_list *list, int64_t at, storage *shared, void *data)
{
    if (at == list->room) {
        struct item *items = realloc(list->items, (2 * at + 16) * sizeof(struct item));
        if (!items)
            return false;
        list->items = items;
        list->room = 2 * at + 16;
    }
    if (at == list->count)
        list->items[list->count++].handle = NULL;
    share(&list->items[at].handle, shared);
    list->items[at].data = data;
    return true;
}""",
    "acquire": """\
/* One block holds the record, the shape and the elements. Gives the elements, or null. */
static inline void *acquire(storage **handle, int64_t count, size_t itemsize, int rank, bool zeroed)
{
    const size_t header = (sizeof(storage) + 2 * rank * sizeof(int64_t) + 15) / 16 * 16;
    const uint64_t elements = count > 0 ? count : 0;
    release(handle);
    if (elements > (PTRDIFF_MAX - header) / itemsize)
        return NULL;
    const size_t size = header + elements * itemsize;
    char *memory = zeroed ? calloc(1, size) : malloc(size);
    if (!memory)
        return NULL;
    *handle = (storage *)memory;
    **handle = (storage){1, {memory + header, memory, -1, 0, rank, NULL, NULL}};
    return memory + header;
}""",
    "describe": """\
/* `shape` is the extents, and then the strides. */
static inline void describe(storage *result, char dtype, const int64_t *shape)
{
    int64_t *copy = (int64_t *)(result + 1);
    for (int k = 0; k < 2 * result->array.rank; k++)
        copy[k] = shape[k];
    result->array.dtype = dtype;
    result->array.extents = copy;
    result->array.strides = copy + result->array.rank;
}""",
    "hand_over": """\
/* Storage that is handed over twice is to be freed once. */
static inline AccelArray hand_over(storage *result)
{
    const AccelArray array = result->array;
    result->references++;
    result->array.memory = NULL;
    return array;
}""",
    "too_large": """\
static inline bool too_large(int count, const int64_t *factors)
{
    int64_t product = 1;
    for (int k = 0; k < count; k++) {
        const uint64_t size = factors[k] < 0 ? 0 - (uint64_t)factors[k] : (uint64_t)factors[k];
        if (size != 0 && (uint64_t)product > INT64_MAX / size)
            return true;
        product *= (int64_t)size;
    }
    return false;
}""",
}


def definitions(library: Library) -> list[str]:
    return [text for name, text in _DEFINITIONS.items() if name in library.storage_helpers]


class Storage:
    def __init__(self, code: Expressions, inputs: Sequence[Func], body: Block) -> None:
        """Declares the handles."""
        self._code, self._source, self._inputs = code, code.source, inputs
        self._handles: dict[Func | Slot, str] = {}
        self._lists: dict[Slot, str] = {}
        for s in statements_in(body):
            if isinstance(s, Take) or (isinstance(s, Acquire) and s.memory is not Memory.STACK):
                self._declare(s.func)
            if isinstance(s, HoldItem | TakeItem):
                self._declare_list(s.slot)
            elif isinstance(s, Hold | Take):
                self._declare(s.slot)
            if isinstance(s, Hold) and s.func in inputs:
                self._declare(s.func)

    def _declare(self, owner: Func | Slot) -> None:
        if owner in self._handles:
            return
        source, key, start = self._source, ("handle", owner), "NULL"
        if isinstance(owner, Func) and owner in self._inputs:
            start = f"&(storage){{2, {self._input(owner)}}}"  # the caller keeps one count
        source.line(f"storage *{source.name(key, f'{owner.name}_storage').name} = {start};")
        self._handles[owner] = source.read(key)
        self._code.library.storage_helpers.add("release")
        if isinstance(owner, Slot):
            source.line(f"void *{source.name(owner, owner.name).name} = NULL;")

    def _declare_list(self, slot: Slot) -> None:
        if slot not in self._lists:
            self._source.line(f"item_list {self._source.name(slot, slot.name).name} = {{0}};")
            self._lists[slot] = self._source.read(slot)
            self._code.library.storage_helpers |= {"release", "share", "release_items"}

    def _input(self, func: Func) -> str:
        return f"{{.data = (void *){self._source.read(func)}, .input = {self._inputs.index(func)}}}"

    def _call(self, helper: str, *arguments: object) -> str:
        self._code.library.storage_helpers.add(helper)
        return f"{helper}({', '.join(map(str, arguments))})"

    def _integers(self, values: Iterable[Expr]) -> str:
        return f"(const int64_t[]){{{', '.join(self._code(e).text for e in values)}}}"

    @property
    def is_used(self) -> bool:
        return bool(self._handles)

    def acquire(self, s: Acquire) -> None:
        source, func, element = self._source, s.func, stored_type(s.func.dtype)
        if s.memory is Memory.STACK:
            length = max(index.static(s.size) or 1, 1)
            source.line(f"{element} {source.name(func, func.name).name}[{length}] = {{0}};")
            return
        for factors in self._products(s):
            test = self._call("too_large", len(factors), self._integers(factors))
            source.line(f"if ({test}) goto done;")
        handle, rank = self._handles[func], func.ndim if s.memory is Memory.RESULT else 0
        size = self._code(s.size).text
        zeroed = "false" if s.zeroed_from is None else "true"
        memory = self._call("acquire", f"&{handle}", size, f"sizeof({element})", rank, zeroed)
        source.line(f"{element} *{source.name(func, func.name).name} = {memory};")
        source.line(f"if (!{source.read(func)}) goto done;")
        if s.memory is Memory.RESULT:
            shape = self._integers((*func.extents, *func.strides)) if rank else "NULL"
            source.line(self._call("describe", handle, f"'{func.dtype.char}'", shape) + ";")

    def _products(self, s: Acquire) -> Iterable[Sequence[Expr]]:
        """Those that went into a size, and would make it too small if they wrapped round."""
        seen = self._source.variables
        pending = [[e for e in s.func.extents if all(sym in seen for sym in e.free)], [s.size]]
        for factors in pending:
            for factor in factors:
                if isinstance(factor, Poly):
                    pending += [[index.of(scale), *atoms] for atoms, scale in factor.terms]
        products = ([e for e in factors if index.static(e) not in (1, -1)] for factors in pending)
        return {index.mul(*factors): factors for factors in products if len(factors) > 1}.values()

    def release(self, s: Release) -> None:
        if s.func in self._handles and s.func not in self._inputs:
            self._source.line(self._call("release", f"&{self._handles[s.func]}") + ";")

    def release_all(self) -> None:
        for owner, handle in self._handles.items():
            if owner not in self._inputs:
                self._source.line(self._call("release", f"&{handle}") + ";")
        for items in self._lists.values():
            self._source.line(f"release_items(&{items});")

    def hold(self, s: Hold) -> None:
        source, data, handle = self._source, self._source.read(s.func), self._handles[s.func]
        if s.offset is not index.ZERO:
            data = f"({data} + {self._code(s.offset).operand})"
        if isinstance(s, HoldItem):
            item = f"&{self._lists[s.slot]}", self._code(s.position).text, handle, f"(void *){data}"
            source.line(f"if (!{self._call('hold_item', *item)}) goto done;")
        else:
            source.line(f"{source.variables[s.slot].name} = (void *){data};")
            source.line(self._call("share", f"&{self._handles[s.slot]}", handle) + ";")

    def take(self, s: Take) -> None:
        source = self._source
        if isinstance(s, TakeItem):
            item = f"{self._lists[s.slot]}.items[{self._code(s.position).text}]"
            handle, data = f"{item}.handle", f"{item}.data"
        else:
            handle, data = self._handles[s.slot], source.read(s.slot)
        source.line(self._call("share", f"&{self._handles[s.func]}", handle) + ";")
        source.line(
            f"{stored_type(s.func.dtype)} *{source.name(s.func, s.func.name).name} = {data};"
        )

    def export(self, func: Func) -> str:
        """The `AccelArray` that owns a Func's storage."""
        if func in self._inputs:
            return f"(AccelArray){self._input(func)}"
        return self._call("hand_over", self._handles[func])
