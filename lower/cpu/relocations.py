"""How the linker writes an address into code or data, for each kind of CPU.

Each symbol has room for a *stub*: a jump through the word that follows it, and that word, which
holds the symbol's address. It serves both for far calls and as the entry in the table of addresses.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

STUB_BYTES = 16
_WORD_IN_STUB = 8


class LinkError(RuntimeError):
    """Object code cannot be loaded into this process."""


class Place(NamedTuple):
    """The bytes to be patched."""

    image: bytearray
    base: int  # the address at which the image will lie
    offset: int

    def write(self, form: str, value: int) -> None:
        struct.pack_into(form, self.image, self.offset, value)

    def is_near(self, address: int) -> bool:
        return 0 <= address - self.base <= len(self.image)

    def offset_of(self, address: int) -> int:
        if not self.is_near(address):
            raise LinkError("the code takes an outside symbol to be near")
        return address - self.base


_X86_JUMP = bytes.fromhex("ff2502000000cccc")  # jmp *2(%rip)
_X86_ABSOLUTE, _X86_RELATIVE, _X86_CALL = 1, 2, 4
_X86_THROUGH_TABLE = (9, 41, 42)


def _relocate_x86(place: Place, kind: int, address: int, addend: int, stub: int) -> None:
    if kind == _X86_ABSOLUTE:
        return place.write("<q", address + addend)
    if kind in _X86_THROUGH_TABLE or (kind == _X86_CALL and not place.is_near(address)):
        struct.pack_into("<8sQ", place.image, stub, _X86_JUMP, address)
        target = stub if kind == _X86_CALL else stub + _WORD_IN_STUB
    elif kind in (_X86_RELATIVE, _X86_CALL):
        target = place.offset_of(address)
    else:
        raise LinkError(f"unknown relocation {kind}")
    place.write("<i", target + addend - place.offset)


_ARM_JUMP = bytes.fromhex("5000005800021fd6")  # ldr x16, .+8; br x16
_ARM_ABSOLUTE, _ARM_RELATIVE = 257, 261
_ARM_CALLS, _ARM_PAGES, _ARM_THROUGH_TABLE = (282, 283), (275, 311), (311, 312)
# Those that give an address's low 12 bits, with the number of them that the instruction drops.
_ARM_LOW_BITS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, 312: 3}


def _relocate_arm(place: Place, kind: int, address: int, addend: int, stub: int) -> None:
    """The image starts a page, so offsets in it do as well as addresses."""
    if kind == _ARM_ABSOLUTE:
        return place.write("<q", address + addend)
    if kind in _ARM_THROUGH_TABLE or (kind in _ARM_CALLS and not place.is_near(address)):
        if addend:
            raise LinkError("the code wants a stub for the middle of a symbol")
        struct.pack_into("<8sQ", place.image, stub, _ARM_JUMP, address)
        target = stub if kind in _ARM_CALLS else stub + _WORD_IN_STUB
    else:
        target = place.offset_of(address) + addend
    if kind == _ARM_RELATIVE:
        return place.write("<i", target - place.offset)

    if kind in _ARM_CALLS:
        bits = (target - place.offset) >> 2 & 0x3FFFFFF
    elif kind in _ARM_PAGES:
        pages = (target >> 12) - (place.offset >> 12)
        bits = (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    elif kind in _ARM_LOW_BITS and not target % (1 << _ARM_LOW_BITS[kind]):
        bits = (target & 0xFFF) >> _ARM_LOW_BITS[kind] << 10
    else:
        raise LinkError(f"unknown or misaligned relocation {kind}")
    (instruction,) = struct.unpack_from("<I", place.image, place.offset)
    place.write("<I", instruction | bits)


class Machine(NamedTuple):
    number: int  # in an ELF header
    # (place, the relocation's type, the symbol's address, the addend, the offset of its stub)
    relocate: Callable[[Place, int, int, int, int], None]


MACHINES = {"x86_64": Machine(62, _relocate_x86), "aarch64": Machine(183, _relocate_arm)}
