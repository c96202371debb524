"""A linker for the plain x86-64 ELF objects that kernels compile to.

It exists so that a process whose code is all cached need not import LLVM, which would be most of
its first call. Any object that it does not understand goes to ORC.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Mapping
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_X86_64 = 62
_SYMBOL_TABLE, _RELOCATIONS, _UNWIND = 2, 4, 0x70000001  # section types
_PROGRAM_BITS = 1
_WRITTEN, _LOADED = 1, 2  # section flags
_ABSOLUTE, _RELATIVE, _CALL = 1, 2, 4  # relocation types
_THROUGH_TABLE = (9, 41, 42)

# Each symbol that needs one gets a stub: `jmp *2(%rip)`, padding, then the symbol's address.
_JUMP = bytes.fromhex("ff2502000000cccc")
_STUB_BYTES = 16


class Unfamiliar(Exception):
    """The object uses something that this linker lacks."""


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class ElfLibrary:
    """Loaded code and constants. They are unmapped when this object dies."""

    def __init__(self, code: bytes, imports: Mapping[str, int]) -> None:
        self._code = code
        self._sections = _sections(code)
        (table,) = (s for s in self._sections if s.kind == _SYMBOL_TABLE)
        self._starts, end = _arrange(self._sections)
        self._stubs = -(-end // _STUB_BYTES) * _STUB_BYTES
        symbols = list(struct.iter_unpack("<I2xHQ8x", self._contents(table)))
        size = self._stubs + _STUB_BYTES * len(symbols)
        self._memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        for number, start in self._starts.items():
            contents = self._contents(self._sections[number])
            self._memory[start : start + len(contents)] = contents

        names = self._contents(self._sections[table.link])
        self._defined: dict[str, int] = {}
        addresses = []
        for name_at, section, offset in symbols:
            name = names[name_at : names.index(0, name_at)].decode()
            if section in self._starts:
                address = self._defined[name] = self._base + self._starts[section] + offset
            else:
                address = (imports.get(name) or exported(name)) if name and not section else 0
            addresses.append(address)
        for relocations in self._sections:
            if relocations.kind == _RELOCATIONS and relocations.info in self._starts:
                self._relocate(relocations, addresses)

        protection = mmap.PROT_READ | mmap.PROT_EXEC
        if ctypes.pythonapi.mprotect(
            ctypes.c_void_p(self._base), ctypes.c_size_t(size), protection
        ):
            raise RuntimeError("this process may not make memory executable")

    def address(self, name: str) -> int:
        if name not in self._defined:
            raise RuntimeError(f"the code does not define {name}")
        return self._defined[name]

    def _contents(self, section: _Section) -> bytes:
        return self._code[section.offset : section.offset + section.size]

    def _relocate(self, relocations: _Section, addresses: list[int]) -> None:
        memory, start = self._memory, self._starts[relocations.info]
        for offset, kind, symbol, addend in struct.iter_unpack(
            "<QIIq", self._contents(relocations)
        ):
            place, target = start + offset, addresses[symbol] - self._base
            if not addresses[symbol]:
                raise Unfamiliar
            if kind == _ABSOLUTE:
                struct.pack_into("<q", memory, place, addresses[symbol] + addend)
                continue
            is_near = 0 <= target < len(memory)
            if kind in _THROUGH_TABLE or (kind == _CALL and not is_near):
                stub = self._stubs + _STUB_BYTES * symbol
                struct.pack_into("<8sQ", memory, stub, _JUMP, addresses[symbol])
                target = stub if kind == _CALL else stub + len(_JUMP)
            elif kind not in (_RELATIVE, _CALL) or not is_near:
                raise Unfamiliar
            struct.pack_into("<i", memory, place, target + addend - place)


def _sections(code: bytes) -> list[_Section]:
    if not code.startswith(_MAGIC) or len(code) < 64:
        raise Unfamiliar
    machine, start, count = struct.unpack_from("<18xH20xQ12xH", code)
    if machine != _X86_64 or not count or start + 64 * count > len(code):
        raise Unfamiliar
    headers = code[start : start + 64 * count]
    return [_Section(*fields) for fields in struct.iter_unpack("<IIQQQQIIQQ", headers)]


def _arrange(sections: list[_Section]) -> tuple[dict[int, int], int]:
    """Where each section that must be loaded starts, by its number, and where the last one ends."""
    starts, end = {}, 0
    for number, section in enumerate(sections):
        if section.flags & _LOADED and section.kind != _UNWIND:
            if section.kind != _PROGRAM_BITS or section.flags & _WRITTEN:
                raise Unfamiliar
            alignment = max(section.alignment, 1)
            starts[number] = -(-end // alignment) * alignment
            end = starts[number] + section.size
    return starts, end


def exported(name: str) -> int:
    """The address of a symbol of Python or of the C library."""
    try:
        return ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))
    except ValueError:
        raise RuntimeError(f"undefined symbol {name}") from None
