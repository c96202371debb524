"""The common case of NumPy's ziggurats: one word gives a layer and a magnitude, which is scaled.

NumPy's tables are private, so they are measured by feeding chosen words to a Generator.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from tracer.ir.records import record
from tracer.ir.routines.engines import engine_of, words_of

LAYERS = 256
_MARGIN = 1 - 1e-9  # keeps a limit that is worked out from two rounded widths below the true one


@record(frozen=True)
class Ziggurat:
    """Where the fields of a word begin."""

    method: str
    layer: int
    magnitude: int
    magnitude_bits: int
    is_signed: bool = False  # by the bit above those of the layer


NORMAL = Ziggurat("standard_normal", layer=0, magnitude=9, magnitude_bits=52, is_signed=True)
EXPONENTIAL = Ziggurat("standard_exponential", layer=3, magnitude=11, magnitude_bits=53)


@cache
def tables(z: Ziggurat) -> tuple[list[float], list[int]] | None:
    """For each layer its width, and a magnitude below which the draw is that times the width.

    None if this NumPy draws in another way.
    """
    engine = engine_of(np.random.SFC64)
    if engine is None or (words := words_of(engine)) is None:
        return None
    source = np.random.SFC64(0)
    state, method = words(source).view(np.uint64), getattr(np.random.Generator(source), z.method)

    def drawn(layer: int, magnitude: int, others: int = 0) -> float:
        # The next word is the sum of the first, the second and the fourth, which counts.
        state[0], state[1], state[3] = layer << z.layer | magnitude << z.magnitude | others, 0, 0
        return float(method())

    widths = [drawn(layer, 1) for layer in range(LAYERS)]
    if not all(width > 0 for width in widths):
        return None
    # A layer's inner part is as wide as the layer above it. The top layer, number 1, has none.
    limits = [int(widths[k - 1] / widths[k] * _MARGIN * 2**z.magnitude_bits) for k in range(LAYERS)]
    limits[1] = 0
    others = 2**64 - 1 - (LAYERS - 1 << z.layer) - (2**z.magnitude_bits - 1 << z.magnitude)
    for layer, (width, limit) in enumerate(zip(widths, limits, strict=True)):
        expected = (limit - 1) * (-width if z.is_signed else width)
        if limit > 2**z.magnitude_bits:
            return None
        if limit and (drawn(layer, limit - 1, others) != expected or state[3] != 1):
            return None
    if z.is_signed and drawn(0, 1, LAYERS << z.layer) != -widths[0]:
        return None
    return widths, limits
