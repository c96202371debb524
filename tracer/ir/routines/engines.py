"""The bit generators that compiled code can step, and where their objects keep their state.

Those places are private. Each is compared with the public state before it is first used.
"""

from __future__ import annotations

import ctypes
import random
import struct
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from tracer.ir.records import record
from tracer.ir.routines.words import WORD, Words

TWISTER_WORDS = 624
SPARE_WORDS = 4  # of a RandomState: whether it has a second Gaussian, padding, and that number


@record(frozen=True, eq=False)
class Engine:
    """A state is plain words without pointers, so it can be copied, saved and made anywhere."""

    kind: Any  # the class
    size: int  # in bytes
    at: Mapping[str, int]  # where each field begins
    skipped: int = 0  # bytes of pointers between the state's public address and its first field

    @property
    def number(self) -> int:
        return ENGINES.index(self)

    @property
    def count(self) -> int:
        return self.size // WORD.itemsize


def _pcg_layouts(kind: type) -> list[Engine]:
    """A compiler without 128-bit integers keeps the high half first, and needs no padding."""
    half = {"has_uint32": 0, "uinteger": 4}
    return [
        Engine(kind, 48, half | {"low": 16, "high": 24, "inc_low": 32, "inc_high": 40}, 8),
        Engine(kind, 40, half | {"high": 8, "low": 16, "inc_high": 24, "inc_low": 32}, 8),
    ]


_PHILOX = {"buffer_pos": 0, "buffer": 8, "has_uint32": 40, "uinteger": 44, "key": 48, "counter": 64}
ENGINES = (
    *_pcg_layouts(np.random.PCG64),
    *_pcg_layouts(np.random.PCG64DXSM),
    Engine(np.random.SFC64, 40, {"state": 0, "has_uint32": 32, "uinteger": 36}),
    Engine(np.random.Philox, 96, _PHILOX, 16),
    Engine(np.random.MT19937, 2500, {"key": 0, "pos": 2496}),
    Engine(random.Random, 2500, {"pos": 0, "key": 4}),
)


@cache
def engine_of(kind: type) -> Engine | None:
    """None unless this is exactly a class that we know, laid out as we expect."""
    return next((e for e in ENGINES if e.kind is kind and words_of(e)), None)


@cache
def words_of(engine: Engine) -> Words | None:
    probe = engine.kind(1)
    if engine.kind is random.Random:
        probe.random()
        start = object.__basicsize__
    else:
        np.random.Generator(probe).random(3, np.float32)  # which leaves half a word over
        start = probe.ctypes.state_address - id(probe) + engine.skipped
    memory = _memory_of(probe)[start : start + engine.size] if start > 0 else b""
    fields = _public_state(probe)
    agrees = len(memory) == engine.size and fields.keys() == engine.at.keys()
    if agrees and all(memory.startswith(fields[name], at) for name, at in engine.at.items()):
        return Words(start, engine.count)
    return None


@cache
def spare_words() -> Words | None:
    """Where a RandomState keeps the second Gaussian of a pair."""
    probe = np.random.RandomState(1)
    probe.standard_normal()
    with_spare = _memory_of(probe)
    start = with_spare.find(struct.pack("id", 1, probe.standard_normal()))
    is_cleared = _memory_of(probe).startswith(struct.pack("id", 0, 0.0), start)
    return Words(start, SPARE_WORDS) if start > 0 and is_cleared else None


def _memory_of(owner: object) -> bytes:
    return ctypes.string_at(id(owner), type(owner).__basicsize__)


def _public_state(generator: Any) -> dict[str, bytes]:
    if isinstance(generator, random.Random):
        *key, position = generator.getstate()[1]
        state: dict[str, Any] = {"key": np.array(key, WORD), "pos": position}
    else:
        state = generator.state
        del state["bit_generator"]
        state |= state.pop("state")
    if "inc" in state:
        for prefix, name in (("", "state"), ("inc_", "inc")):
            halves = np.array(divmod(state.pop(name), 2**64), np.uint64)
            state[f"{prefix}high"], state[f"{prefix}low"] = halves
    return {k: (np.uint32(v) if type(v) is int else v).tobytes() for k, v in state.items()}
