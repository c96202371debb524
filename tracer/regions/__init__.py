"""Split a function at the syntax level, around what cannot be traced.

A *break* is something that Python has to run. A *region* is a run of statements between breaks,
made into a function from the names it reads to the names that are read after it. A *driver* is
what is left of the function: the breaks, the control flow around them, and calls of regions.

Regions start large and hopeful. One whose trace fails is divided at the failure, and the driver
is rebuilt to call the pieces. Syntax trees are shared between all of these and never changed.
"""

from tracer.regions.breaks import Break, Tally
from tracer.regions.plans import Spawn
from tracer.regions.splitter import Splitter

__all__ = ["Break", "Spawn", "Splitter", "Tally"]
