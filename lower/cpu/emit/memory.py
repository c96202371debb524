"""Loads and stores. A store touches only the elements of active lanes; a load stays in the array.

An element is one *part*, or two if it is complex. In registers each part has its own vector.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from lower.cpu.emit import casts, floats, indices, shuffles
from lower.cpu.emit.builder import Builder, aligned
from lower.cpu.emit.indices import Sum
from lower.cpu.emit.operations import operate
from lower.cpu.emit.shuffles import Source
from lower.cpu.emit.values import (
    BITS,
    Number,
    Value,
    i64,
    lanes_of,
    map_parts,
    part_count,
    stored_kind,
    table,
    type_of,
)
from tracer.ir.expr import DType
from tracer.ir.ops import Op

_LONGEST_SHUFFLED_STEP = 8  # in parts
_MOST_UNROLLED_LANES = 16


class Access:
    """The elements at one address in each lane."""

    def __init__(
        self, b: Builder, data: Value, dtype: DType, address: Sum, packing: int | None = None
    ) -> None:
        """With a `packing`, as a Func has it, each lane is loaded and stored by itself."""
        self.b = b
        self.dtype = dtype
        self.address = address
        self.lanes = 1 if address.is_uniform else address.lanes
        self.kind = stored_kind(dtype)
        self.part_bytes = BITS[self.kind] // 8
        self.parts = part_count(dtype)
        self.is_packed, self.unit = bool(packing), packing or dtype.itemsize
        self.align = 1 if packing else None
        self.first = indices.address_in(b, data, self.unit, address)

    def load(self, last: Callable[[], Value | None] = lambda: None) -> Number:
        """`last` gives an address up to which, from 0, all can be read; or None."""
        b = self.b
        if self.lanes == 1:
            with b.under(None):
                return self._load_element(self.first)
        if self._is_compact() and (b.mask is None or self._can_mask()):
            parts = self._load_compact()
        elif b.mask is None:
            parts = self._load_unrolled()
        elif b.target.has_masks and self.part_bytes >= 4 and not self.is_packed:
            parts = self._gather()
        elif self._is_compact() and (limit := last()):
            parts = self._load_whole_if_inside(limit)
        elif self.lanes <= _MOST_UNROLLED_LANES:
            parts = self._load_with_fillers()
        else:
            parts = self._load_in_loop()
        return casts.from_stored(b, parts, self.dtype)

    def store(self, x: Number, lanes: int, combine: Op | None = None) -> None:
        """`lanes` is the number that run in step here."""
        b = self.b
        if combine is not None and self.lanes > 1 and self.address.step:
            x, combine = self._combined(combine, self.load(), x), None
        if self.lanes == 1 and (combine is None or lanes == 1):
            x = map_parts(lambda part: b.extract(part, self._last_lane(part.lanes)), x)
            with b.under(None):
                self._update(self.first, x, combine)
            return
        self.lanes = lanes
        if lanes_of(x) == 1:
            with b.under(None):
                parts = [b.splat(part, lanes) for part in casts.to_stored(b, x, self.dtype)]
        else:
            parts = list(casts.to_stored(b, x, self.dtype))
        has_gaps = abs(self.address.step or 0) != 1
        if self._is_compact() and (
            b.target.has_masks or (not has_gaps and (b.mask is None or self._can_mask()))
        ):
            self._store_compact(parts)
            return

        def store_lane(lane: Value | int, pointer: Value, scalars: list[Value]) -> None:
            if combine is None:
                self._store_parts(pointer, scalars)
            else:
                self._update(pointer, casts.from_stored(b, scalars, self.dtype), combine)

        def by_lane() -> None:
            self._for_each_lane(parts, store_lane)

        if self.address.step != 1:
            by_lane()
        elif self.parts == 1 and lanes > _MOST_UNROLLED_LANES // 2:
            self._store_whole_or(parts, lambda: self._store_run_or(parts[0], by_lane))
        else:
            self._store_whole_or(parts, lambda: self._store_or_discard_lanes(parts))

    def store_interleaved(self, numbers: Sequence[Number]) -> None:
        """Each lane's element and those after it, which fill the gap to the next lane's."""
        b, count = self.b, len(numbers)
        stored = [casts.to_stored(b, x, self.dtype)[0] for x in numbers]
        vectors = [b.splat(x, self.lanes) for x in stored]
        for start in range(0, count * self.lanes, self.lanes):
            sources = [(k % count, k // count) for k in range(start, start + self.lanes)]
            pointer = b.offset(self.first, self.part_bytes, start)
            b.store_whole(pointer, shuffles.assemble(b, vectors, sources))

    def store_or_discard(self, x: Number, is_wanted: Value) -> None:
        """One element, with no branch to mispredict."""
        self._store_or_discard(self.first, casts.to_stored(self.b, x, self.dtype), is_wanted)

    # One element

    def _load_parts(self, pointer: Value) -> list[Value]:
        b = self.b
        pointers = (b.offset(pointer, self.part_bytes, k) for k in range(self.parts))
        return [b.load(p, self.kind, align=self.align) for p in pointers]

    def _store_parts(self, pointer: Value, parts: Sequence[Value]) -> None:
        for k, part in enumerate(parts):
            self.b.store(self.b.offset(pointer, self.part_bytes, k), part, self.align)

    def _store_or_discard(self, pointer: Value, parts: Sequence[Value], is_wanted: Value) -> None:
        """Unless the stores are volatile, LLVM brings the branch back."""
        b = self.b
        pointer = b.select(is_wanted, pointer, b.buffer(self.dtype.itemsize, "discarded"))
        for k, part in enumerate(parts):
            b.do(f"store volatile {part}, {b.offset(pointer, self.part_bytes, k)}, align 1")

    def _load_element(self, pointer: Value) -> Number:
        return casts.from_stored(self.b, self._load_parts(pointer), self.dtype)

    def _update(self, pointer: Value, x: Number, combine: Op | None) -> None:
        if combine is not None:
            x = self._combined(combine, self._load_element(pointer), x)
        self._store_parts(pointer, casts.to_stored(self.b, x, self.dtype))

    def _combined(self, op: Op, old: Number, x: Number) -> Number:
        return operate(self.b, op, (old, x), (self.dtype, self.dtype), self.dtype)

    def _last_lane(self, lanes: int) -> Value | int:
        b = self.b
        if b.mask is None or lanes == 1:
            return lanes - 1
        return b.binary("xor", b.intrinsic("ctlz", b.packed(b.mask), flag="i1 false"), lanes - 1)

    # Whole vectors, shuffled

    def _is_compact(self) -> bool:
        step = 0 if self.is_packed else abs(self.address.step or 0)
        return step == 1 or 0 < step * self.parts <= min(_LONGEST_SHUFFLED_STEP, self.lanes // 2)

    def _can_mask(self) -> bool:
        target = self.b.target
        return target.has_masks or (target.has("avx") and self.part_bytes >= 4)

    def _chunks(self, overlap: bool) -> Iterator[tuple[Value, list[Source | None]]]:
        """Cover the elements with vectors. Gives each one's pointer, and its (part, lane)s.

        With `overlap`, the last vector moves back so as to end with the last element.
        """
        assert self.address.step
        step, lanes = self.address.step * self.parts, self.lanes
        owners = {lane * step + k: (k, lane) for lane in range(lanes) for k in range(self.parts)}
        low, high = min(owners), max(owners) + 1
        for start in range(low, high, lanes):
            start = min(start, high - lanes) if overlap else start
            contents = [owners.pop(start + k, None) for k in range(lanes)]
            yield self.b.offset(self.first, self.part_bytes, start), contents

    def _chunk_mask(self, contents: list[Source | None]) -> Value | None:
        mask = self.b.mask
        if mask is None:
            return None if all(contents) else table("i1", map(bool, contents))
        picks = [source[1] if source else mask.lanes for source in contents]
        return self.b.shuffle(mask, mask.like(0), picks)

    def _in_halves(self) -> list[Value] | None:
        """Pointers to each 16 bytes of a run of complex numbers, if a register has two such halves.

        Moving data between the halves is slow, and a load or a store does it for nothing.
        """
        count = self.lanes * self.part_bytes // 8
        is_run = self.parts == 2 and self.address.step == 1 and self.b.mask is None
        if not is_run or self.b.target.vector_bits != 256 or count < 4:
            return None
        return [self.b.offset(self.first, 16, k) for k in range(count)]

    def _load_compact(self) -> list[Value]:
        if pointers := self._in_halves():
            b, n = self.b, 16 // self.part_bytes
            halves = [b.load(pointer, self.kind, n) for pointer in pointers]
            even, odd = (b.opaque(floats.joined(b, halves[k::2])) for k in (0, 1))
            spots = [divmod(k, n) for k in range(2 * self.lanes)]
            picks = [half % 2 * self.lanes + half // 2 * n + k for half, k in spots]
            return [b.shuffle(even, odd, picks[k::2]) for k in (0, 1)]
        b, vector = self.b, type_of(self.kind, self.lanes)
        chunks: list[Value] = []
        places: dict[Source | None, Source] = {}
        for pointer, contents in self._chunks(overlap=b.mask is None):
            places.update({source: (len(chunks), k) for k, source in enumerate(contents)})
            if b.mask is None:
                chunks.append(b.load(pointer, self.kind, self.lanes))
            else:
                arguments = f"{aligned(pointer, self.kind)}, {self._chunk_mask(contents)}"
                instruction = (
                    f"call {vector} @llvm.masked.load({arguments}, {vector} zeroinitializer)"
                )
                chunks.append(b.here(self.kind, self.lanes, instruction))
        return [
            shuffles.assemble(b, chunks, [places[k, lane] for lane in range(self.lanes)])
            for k in range(self.parts)
        ]

    def _load_whole_if_inside(self, last: Value) -> list[Value]:
        """Idle lanes are read too, except at the array's two ends."""
        b, mask, reach = self.b, self.b.mask, (self.address.step or 0) * (self.lanes - 1)
        assert mask is not None
        variables = [b.variable(self.kind, self.lanes) for _ in range(self.parts)]

        def keep(parts: list[Value]) -> None:
            for variable, part in zip(variables, parts, strict=True):
                b.store(variable, part)

        def whole() -> None:
            with b.under(None):
                keep([b.select(mask, part, 0) for part in self._load_compact()])

        base = indices.base_of(b, self.address)
        above = b.compare("sge", base, -min(reach, 0))
        below = b.compare("sle", base, b.binary("sub", last, max(reach, 0)))
        b.either(b.binary("and", above, below), whole, lambda: keep(self._load_in_loop()))
        return [b.load(variable, self.kind, self.lanes) for variable in variables]

    def _store_compact(self, parts: list[Value]) -> None:
        if pointers := self._in_halves():
            b, n = self.b, 16 // self.part_bytes
            mixed = [k % 2 * self.lanes + k // 2 for k in range(2 * self.lanes)]
            for side in (0, 1):
                picks = [pick for k, pick in enumerate(mixed) if k // n % 2 == side]
                both = b.opaque(b.shuffle(parts[0], parts[1], picks))
                for k, pointer in enumerate(pointers[side::2]):
                    b.do(f"store volatile {b.section(both, k * n, n)}, {pointer}, align 1")
            return
        for pointer, contents in self._chunks(overlap=False):
            chunk, mask = shuffles.assemble(self.b, parts, contents), self._chunk_mask(contents)
            if mask is None:
                self.b.store_whole(pointer, chunk)
            else:
                self.b.store_masked(pointer, chunk, mask)

    # Neighbouring elements, under a mask that the processor cannot apply

    def _store_whole_or(self, parts: list[Value], otherwise: Callable[[], None]) -> None:
        b = self.b
        assert b.mask is not None

        def whole() -> None:
            with b.under(None):
                self._store_compact(parts)

        if self.lanes > 2:  # fewer are all active by chance too often
            b.either(b.compare("eq", b.packed(b.mask), -1), whole, otherwise)
        else:
            otherwise()

    def _store_run_or(self, x: Value, otherwise: Callable[[], None]) -> None:
        """One copy, if the active lanes are one run, as in a tail or a border."""
        b, size = self.b, self.part_bytes
        assert b.mask is not None
        bits = b.resize(b.packed(b.mask), "i64")
        carried = b.binary("add", bits, b.binary("and", bits, b.negate(bits)))

        def copy() -> None:
            start = b.intrinsic("cttz", bits, flag="i1 true")
            stop = b.intrinsic("cttz", carried, flag="i1 false")
            length = b.binary("mul", b.binary("sub", stop, start), size)
            ends = b.offset(self.first, size, start), b.offset(_spilled(b, x, "run"), size, start)
            b.do(f"call void @llvm.memcpy({ends[0]}, {ends[1]}, {length}, i1 false)")

        b.either(b.compare("eq", b.binary("and", bits, carried), 0), copy, otherwise)

    def _store_or_discard_lanes(self, parts: list[Value]) -> None:
        b, mask = self.b, self.b.mask
        assert mask is not None
        for lane, pointer in enumerate(self._unrolled_pointers()):
            scalars = [b.extract(part, lane) for part in parts]
            self._store_or_discard(pointer, scalars, b.extract(mask, lane))

    # Lane by lane

    def _pointer(self, lane: Value | int, scattered: Value | None) -> Value:
        b = self.b
        pointer = b.offset(self.first, self.unit, scattered or 0)
        if lane == 0 or self.address.stride.constant == 0:
            return pointer
        return b.offset(pointer, self.unit, b.binary("mul", self.address.stride, lane))

    def _unrolled_pointers(self) -> Iterator[Value]:
        scattered = self.address.scattered
        for lane in range(self.lanes):
            yield self._pointer(lane, scattered and self.b.extract(scattered, lane))

    def _load_unrolled(self) -> list[Value]:
        elements = [self._load_parts(pointer) for pointer in self._unrolled_pointers()]
        return [self.b.vector(scalars) for scalars in zip(*elements, strict=True)]

    def _load_with_fillers(self) -> list[Value]:
        """Idle lanes read an active lane's element, which takes no branch."""
        b, mask = self.b, self.b.mask
        assert mask is not None
        spread = indices.spread_of(b, self.address)
        active = b.intrinsic("cttz", b.packed(mask), flag="i1 false")
        spread = b.select(mask, spread, b.extract(spread, active))
        offsets = [b.extract(spread, lane) for lane in range(self.lanes)]
        elements = [self._load_parts(b.offset(self.first, self.unit, k)) for k in offsets]
        return [b.select(mask, b.vector(part), 0) for part in zip(*elements, strict=True)]

    def _gather(self) -> list[Value]:
        b, vector = self.b, type_of(self.kind, self.lanes)
        spread, parts = indices.spread_of(b, self.address), []
        for k in range(self.parts):
            pointers = b.offset(
                b.offset(self.first, self.part_bytes, k), self.dtype.itemsize, spread
            )
            arguments = f"{aligned(pointers, self.kind)}, {b.mask}, {vector} zeroinitializer"
            parts.append(
                b.here(self.kind, self.lanes, f"call {vector} @llvm.masked.gather({arguments})")
            )
        return parts

    def _load_in_loop(self) -> list[Value]:
        b = self.b
        zero = Value(self.kind, self.lanes, "zeroinitializer")
        buffers = [_spilled(b, zero, ("loaded", k)) for k in range(self.parts)]

        def load_lane(lane: Value | int, pointer: Value, _: list[Value]) -> None:
            for buffer, part in zip(buffers, self._load_parts(pointer), strict=True):
                b.store(b.offset(buffer, self.part_bytes, lane), part)

        self._for_each_lane([], load_lane)
        return [b.load(buffer, self.kind, self.lanes) for buffer in buffers]

    def _for_each_lane(
        self, vectors: list[Value], visit: Callable[[Value | int, Value, list[Value]], None]
    ) -> None:
        """Visit the active lanes in order, each with its pointer and its share of the vectors."""
        b, scattered = self.b, self.address.scattered
        if b.mask is None and self.lanes <= _MOST_UNROLLED_LANES:
            for number, pointer in enumerate(self._unrolled_pointers()):
                visit(number, pointer, [b.extract(x, number) for x in vectors])
            return
        vectors = [*vectors, scattered] if scattered else vectors
        buffers = [_spilled(b, x, ("spilled", k)) for k, x in enumerate(vectors)]
        with _active_lanes(b, self.lanes) as lane, b.under(None):
            scalars = [
                b.load(b.offset(buffer, x.bits // 8, lane), x.kind)
                for x, buffer in zip(vectors, buffers, strict=True)
            ]
            visit(lane, self._pointer(lane, scalars.pop() if scattered else None), scalars)


def _spilled(b: Builder, x: Value, purpose: object) -> Value:
    buffer = b.buffer(x.lanes * x.bits // 8, purpose)
    b.store(buffer, x)
    return buffer


@contextmanager
def _active_lanes(b: Builder, lanes: int) -> Iterator[Value]:
    """A loop over the numbers of the active lanes, of which there is at least one."""
    pending, done = b.variable("i64"), b.label()
    everything = i64((1 << lanes) - 1)
    b.store(pending, everything if b.mask is None else b.resize(b.packed(b.mask), "i64"))
    with b.loop() as head:
        bits = b.load(pending, "i64")
        yield b.intrinsic("cttz", bits, flag="i1 true")
        rest = b.binary("and", bits, b.binary("add", bits, -1))
        b.store(pending, rest)
        b.branch(b.compare("ne", rest, 0), head, done)
    b.start(done)
