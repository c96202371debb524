"""The kernels that each file here holds, as the release that first wrote its format pickled them.

Run as a script, it checks them all. Never write one of those files again.
"""

import pickle
from pathlib import Path

import numpy as np

from accel import SharedLayout, kernel, local, spatial


def blur(a):
    doubled = a * 2
    return doubled[1:] + doubled[:-1]


@kernel(strict=True)
def decorated(a):
    return a * a + 1


PINS = {
    "doubled": SharedLayout((1, 0), 8),
    "result": {"layout": local(2, 1) * spatial(1, 4), "tile": (8, None)},
}
KERNELS = (
    decorated,
    kernel(blur, fastmath=True, cache=False),
    kernel(blur, strict=True, schedule=PINS),
)
FILES = sorted(Path(__file__).parent.glob("*.pickle"))


def check(pickled):
    a = np.arange(600.0).reshape(20, 30)
    for opened, made in zip(pickle.loads(pickled), KERNELS, strict=True):
        assert opened.options == made.options
        assert np.array_equal(opened(a), made.__wrapped__(a))
        assert opened.cache_info().fallbacks == 0


if __name__ == "__main__":
    import stored_kernels

    assert FILES
    for file in FILES:
        stored_kernels.check(file.read_bytes())
