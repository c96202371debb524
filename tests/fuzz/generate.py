"""The families of programs, and the case that a seed gives."""

import random
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tests.fuzz.breaks import with_breaks
from tests.fuzz.case import Case
from tests.fuzz.families import (
    arrays,
    blocks,
    containers,
    detours,
    draws,
    graphs,
    handlers,
    integers,
    lists,
    memory,
    objects,
    records,
    routines,
    stores,
    surprises,
    sweeps,
    warning,
)
from tests.fuzz.scope import Scope


class Family(NamedTuple):
    make: Callable[[Scope], Case]
    share: int  # its weight in a long run
    breaks: float = 0  # the chance that a program is given some


def _repeated(g):
    makers = arrays.small, arrays.small, lists.make, stores.make, routines.make, detours.make
    return replace(g.among(makers)(g), repeats=True)


FAMILIES = {
    "arrays": Family(arrays.small, 16),
    "large": Family(arrays.large, 4),
    "regions": Family(arrays.small, 8, breaks=1),
    "lists": Family(lists.make, 21, breaks=0.3),
    "integers": Family(integers.make, 21, breaks=0.1),
    "detours": Family(detours.make, 11, breaks=0.15),
    "warnings": Family(warning.make, 10, breaks=0.1),
    "draws": Family(draws.make, 8, breaks=0.15),
    "stores": Family(stores.make, 8),
    "routines": Family(routines.make, 6, breaks=0.1),
    "blocks": Family(blocks.make, 4),
    "objects": Family(objects.make, 8, breaks=0.15),
    "graphs": Family(graphs.make, 1, breaks=0.15),
    "containers": Family(containers.make, 8, breaks=0.1),
    "handlers": Family(handlers.make, 6, breaks=0.15),
    "records": Family(records.make, 4, breaks=0.1),
    "sweeps": Family(sweeps.make, 3),
    "surprises": Family(surprises.make, 4, breaks=0.1),
    "repeats": Family(_repeated, 6),
    "memory": Family(memory.make, 1),
}


def family_of(seed):
    shares = [family.share for family in FAMILIES.values()]
    return random.Random(f"family {seed}").choices(list(FAMILIES), shares)[0]


def generate(seed, family="arrays"):
    g = Scope(seed)
    case = FAMILIES[family].make(g)
    return with_breaks(g, case) if g.chance(FAMILIES[family].breaks) else case
