"""The linker, for the ELF objects that our code compiles to on every system.

The objects' code, constants and tables of addresses go into one mapping, so each is within reach of
the others, and whatever lies outside is reached through those tables. LLVM's own linkers map them
apart, and abort the process when they land too far apart. Importing LLVM would also be most of the
first call in a process whose code is all cached.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from lower.cpu import system
from lower.cpu.relocations import MACHINES, STUB_BYTES, LinkError, Place

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_PROGRAM_BITS, _SYMBOL_TABLE, _RELOCATIONS = 1, 2, 4  # section types
_WRITTEN, _LOADED = 1, 2  # section flags
_LARGEST_BYTES = 1 << 27  # that a call reaches on ARM


class _Section(NamedTuple):
    name: str
    kind: int
    flags: int
    contents: bytes
    link: int
    info: int
    alignment: int


class _Symbol(NamedTuple):
    name: str
    is_local: bool
    section: int  # 0 if another object or a library defines it
    offset: int


class _Object:
    """Its loaded sections lie in the image from `start` on, and then a stub for each symbol."""

    def __init__(self, code: bytes, start: int) -> None:
        self.sections = sections = _sections(code)
        self.starts, end = _arrange(sections, start)
        (table,) = (s for s in sections if s.kind == _SYMBOL_TABLE)
        self.symbols = [
            _Symbol(_text(sections[table.link].contents, name_at), info >> 4 == 0, section, offset)
            for name_at, info, section, offset in struct.iter_unpack("<IBxHQ8x", table.contents)
        ]
        self.stubs = _aligned(end, STUB_BYTES)
        self.end = self.stubs + STUB_BYTES * len(self.symbols)

    def write(self, image: bytearray, base: int, find: Callable[[str], int]) -> None:
        sections, starts, addresses = self.sections, self.starts, []
        for number, start in starts.items():
            image[start : start + len(sections[number].contents)] = sections[number].contents
        for name, _, section, offset in self.symbols:
            if section in starts:
                addresses.append(base + starts[section] + offset)
            else:
                addresses.append(find(name) if name and not section else 0)

        relocate = MACHINES[system.MACHINE].relocate
        for entries in (s for s in sections if s.kind == _RELOCATIONS and s.info in starts):
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", entries.contents):
                if not addresses[symbol]:
                    raise LinkError("the code refers to a section that is not loaded")
                place = Place(image, base, starts[entries.info] + offset)
                relocate(place, kind, addresses[symbol], addend, self.stubs + STUB_BYTES * symbol)


class Library:
    """Loaded code and constants. Keep it alive for as long as any thread may run that code."""

    def __init__(self, codes: Sequence[bytes], find: Callable[[str], int | None]) -> None:
        """Undefined symbols must be each other's, known to `find`, or else Python's or C's."""
        objects, end = [], 0
        for code in codes:
            objects.append(_Object(code, end))
            end = objects[-1].end
        if end > _LARGEST_BYTES:
            raise LinkError("the code is too large")
        image, self._pages = bytearray(end), system.map_pages(end)
        base = ctypes.addressof(self._pages)
        self._defined = {
            name: base + each.starts[section] + offset
            for each in objects
            for name, is_local, section, offset in each.symbols
            if section in each.starts and not is_local
        }
        for each in objects:
            each.write(
                image, base, lambda name: self._defined.get(name) or find(name) or exported(name)
            )

        self._pages.raw = bytes(image)
        if not system.make_executable(self._pages):
            raise LinkError("this process may not make memory executable")

    def address(self, name: str) -> int:
        if name not in self._defined:
            raise LinkError(f"the code does not define {name}")
        return self._defined[name]


def exported(name: str) -> int:
    """The address of a symbol of Python or of the C library."""
    for library in system.libraries():
        with suppress(ValueError):
            return ctypes.addressof(ctypes.c_char.in_dll(library, name))
    raise LinkError(f"undefined symbol {name}")


def _sections(code: bytes) -> list[_Section]:
    if not code.startswith(_MAGIC) or len(code) < 64:
        raise LinkError("the code is not a 64-bit ELF object")
    machine, start, count, names_at = struct.unpack_from("<18xH20xQ12xHH", code)
    if machine != MACHINES[system.MACHINE].number:
        raise LinkError("the code is for another kind of CPU")
    if names_at >= count or start + 64 * count > len(code):
        raise LinkError("the code is cut short")
    headers = list(struct.iter_unpack("<IIQ8xQQIIQ8x", code[start : start + 64 * count]))
    names = code[headers[names_at][3] :]
    return [
        _Section(_text(names, name), kind, flags, code[offset : offset + size], *rest)
        for name, kind, flags, offset, size, *rest in headers
    ]


def _arrange(sections: list[_Section], end: int) -> tuple[dict[int, int], int]:
    """Where each section that must be loaded starts, by its number, and where the last one ends."""
    starts = {}
    for number, section in enumerate(sections):
        if section.flags & _LOADED and section.name != ".eh_frame":  # nothing unwinds our frames
            only_we_write = section.name.startswith((".data.rel.ro", ".ldata.rel.ro"))
            if section.kind != _PROGRAM_BITS or (section.flags & _WRITTEN and not only_we_write):
                raise LinkError(f"the code has variables of its own, in {section.name}")
            starts[number] = _aligned(end, section.alignment or 1)
            end = starts[number] + len(section.contents)
    return starts, end


def _aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _text(strings: bytes, start: int) -> str:
    return strings[start : strings.index(0, start)].decode()
