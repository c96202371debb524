"""Native: splitting and selecting among words.

A *key* is a word that orders as the number which it stands for. The bits of a float become one when
those of a negative number, but for the sign, are inverted.
"""

from __future__ import annotations

import numpy as np

from lower.cpu.native.words import WORD, Int, Record, Word, inline, stack
from lower.cpu.runtime.state import Call, drop_gil

GREATEST = (1 << 63) - 1
FLOAT64, FLOAT32, INT64, INT32 = (np.dtype(name).num for name in ("f8", "f4", "i8", "i4"))
WIDE_TYPES = 1 << FLOAT64 | 1 << INT64
KEYED_TYPES = WIDE_TYPES | 1 << FLOAT32 | 1 << INT32
INFINITY64, INFINITY32 = 0x7FF << 52, 0xFF << 23
FEW = 8  # keys, which are sorted by insertion
SAMPLES = 255
SAMPLED_FROM = 32 * SAMPLES
LONG = 4096  # other Python threads may run meanwhile


class Narrow(Record):
    narrow_element: Int


@inline
def has_keys(type_number: Word) -> Word:
    return KEYED_TYPES >> type_number & 1


@inline
def key_at(values: Word, position: Word, type_number: Word) -> Word:
    """The two zeros have one key, and so have all NaNs."""
    if type_number == INT64:
        return values[position]
    if type_number == FLOAT64:
        return float_key(values[position], GREATEST, INFINITY64)
    bits = (values + 4 * position).narrow_element
    return bits if type_number == INT32 else float_key(bits, (1 << 31) - 1, INFINITY32)


@inline
def float_key(bits: Word, unsigned: Word, infinity: Word) -> Word:
    size = bits & unsigned
    sign = bits >> 63
    return infinity + 1 if size > infinity else (size ^ sign) - sign


@inline
def move_ahead(words: Word, count: Word, limit: Word, inverted: Word) -> Word:
    """Bring those whose key is below the limit to the front, with no branch. Gives their number."""
    low = 0
    for position in range(count):
        word = words[position]
        words[position] = words[low]
        words[low] = word
        low += word ^ (word >> 63 & inverted) < limit
    return low


def sampled_median(words: Word, count: Word, inverted: Word) -> Word:
    """A key near the middle one. There are at least SAMPLES words."""
    sample = stack(SAMPLES * WORD)
    middle = stack(WORD)
    step = count // SAMPLES
    for k in range(SAMPLES):
        word = words[k * step + scattered(count + k) % step]
        sample[k] = word ^ (word >> 63 & inverted)
    middle[0] = SAMPLES // 2
    place(sample, 0, SAMPLES, middle, 1)
    return sample[SAMPLES // 2]


@inline
def scattered(seed: Word) -> Word:
    """31 bits that follow no pattern which data is likely to have."""
    mixed = seed * 0x2545F4914F6CDD1D
    return (mixed ^ mixed >> 29) * 0x5851F42D4C957F2D >> 32 & 0x7FFFFFFF


def choose_pivot(keys: Word, count: Word) -> Word:
    if count >= SAMPLED_FROM:
        return sampled_median(keys, count, 0)
    a = keys[scattered(count) * count >> 31]
    b = keys[scattered(-count) * count >> 31]
    return max(min(a, b), min(max(a, b), keys[count >> 1]))


def place(keys: Word, low: Word, high: Word, ranks: Word, wanted: Word) -> None:
    """Quickselect, for ranks that all lie from `low` up to `high`. It reorders them too."""
    while wanted and high - low > FEW:
        part = keys + low * WORD
        pivot = choose_pivot(part, high - low)
        middle = low + move_ahead(part, high - low, pivot, 0)
        is_least = middle == low
        if is_least:
            if pivot == GREATEST:
                return
            middle += move_ahead(part, high - low, pivot + 1, 0)
        before = move_ahead(ranks, wanted, middle, 0)
        if before == wanted and not is_least:
            high = middle
            continue
        if before and not is_least:
            place(keys, low, middle, ranks, before)
        low = middle
        ranks += before * WORD
        wanted -= before
    if wanted:
        for end in range(low + 1, high):
            key = keys[end]
            for position in range(low, end):
                other = keys[position]
                keys[position] = min(key, other)
                key = max(key, other)
            keys[end] = key


def accel_select(call: Call, keys: Word, ranks: Word, count: Word, wanted: Word) -> Word:
    if count > LONG:
        drop_gil(call)
    place(keys, 0, count, ranks, wanted)
    return 0
