"""The linker, for the ELF objects that our code compiles to on every system.

An object's code, constants and table of addresses go into one mapping, so each is within reach of
the others, and whatever lies outside is reached through that table. LLVM's own linkers map them
apart, and abort the process when they land too far apart. Importing LLVM would also be most of the
first call in a process whose code is all cached.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping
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


class Library:
    """Loaded code and constants. Keep it alive for as long as any thread may run that code."""

    def __init__(self, code: bytes, imports: Mapping[str, int]) -> None:
        """The code's undefined symbols must be among the imports, or else Python's or C's."""
        sections = _sections(code)
        starts, end = _arrange(sections)
        (table,) = (s for s in sections if s.kind == _SYMBOL_TABLE)
        symbols = list(struct.iter_unpack("<I2xHQ8x", table.contents))
        stubs = _aligned(end, STUB_BYTES)
        image = bytearray(stubs + STUB_BYTES * len(symbols))
        if len(image) > _LARGEST_BYTES:
            raise LinkError("the code is too large")
        for number, start in starts.items():
            image[start : start + len(sections[number].contents)] = sections[number].contents

        self._pages = system.map_pages(len(image))
        base = ctypes.addressof(self._pages)
        self._defined: dict[str, int] = {}
        addresses = []
        for name_at, section, offset in symbols:
            name = _text(sections[table.link].contents, name_at)
            if section in starts:
                address = self._defined[name] = base + starts[section] + offset
            else:
                address = (imports.get(name) or exported(name)) if name and not section else 0
            addresses.append(address)

        relocate = MACHINES[system.MACHINE].relocate
        for entries in (s for s in sections if s.kind == _RELOCATIONS and s.info in starts):
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", entries.contents):
                if not addresses[symbol]:
                    raise LinkError("the code refers to a section that is not loaded")
                place = Place(image, base, starts[entries.info] + offset)
                relocate(place, kind, addresses[symbol], addend, stubs + STUB_BYTES * symbol)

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


def _arrange(sections: list[_Section]) -> tuple[dict[int, int], int]:
    """Where each section that must be loaded starts, by its number, and where the last one ends."""
    starts, end = {}, 0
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
