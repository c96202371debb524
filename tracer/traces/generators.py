"""Random generators that a trace made or seeded, as the call ends."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from tracer.ir.routines import engines

# The walker keeps such a generator as an object with these fields, which no code can name.
STATE, SEED, SPARE = "<state>", "<seed>", "<spare>"
SOURCE = "_bit_generator"


def rebuilt(kind: Any, fields: tuple[tuple[str, Any], ...]) -> Any:
    """The real object. A SEED of None is a RandomState's, which keeps no SeedSequence."""
    given = dict(fields)
    if SOURCE in given:
        made = kind(given[SOURCE])
        words, state = engines.spare_words(), given.get(SPARE)
    else:
        if kind is random.Random:
            made = kind(0)
            vars(made).update({name: x for name, x in fields if name != STATE})
        elif given[SEED] is None:
            made = getattr(np.random.RandomState(0), SOURCE)
        else:
            made = kind(given[SEED])
        engine = engines.engine_of(kind)
        words, state = engines.words_of(engine) if engine else None, given[STATE]
    if words and state is not None:
        words(made)[:] = state
    return made


def forget_seed(source: Any, *_: object) -> None:
    """`RandomState.seed` also drops the SeedSequence, which nothing else can do."""
    if source.seed_seq is not None:
        state = source.state
        np.random.RandomState(source).seed(0)
        source.state = state


def joined(low: int, high: int) -> int:
    return int(low) | int(high) << 64
