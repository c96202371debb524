"""Which of the cases that may fall back do compile, so that a test fails when one stops.

`python -m tests.support.hazards.record` writes compiled.txt afresh. Run it after adding cases or
making more of them compile, and read the diff. A case that does better than its record passes. The
record counts no calls, since NumPy's versions differ in which of them raise.
"""

import sys

import pytest

from tests.support import ROOT

FILE = ROOT / "tests/hazards/compiled.txt"
LEVELS = ("nothing", "part", "whole")  # the most of any one call that was compiled
RECORDED = dict(line.split() for line in FILE.read_text().splitlines())
_seen = {}


def name_of(case):
    return f"{case.__module__.rpartition('.')[2]}.{case.__name__}"


def level_of(kernels):
    infos = [f.cache_info() for f in kernels]
    if any(i.hits + i.misses > i.fallbacks for i in infos):
        return "whole"
    return "part" if any(i.compiles + i.disk_hits for i in infos) else "nothing"


def assert_compiles_as_recorded(case, kernels):
    name = name_of(case)
    _seen[name] = found = level_of(kernels)
    recorded = RECORDED.get(name, "nothing")
    message = f"compiled: {found}; {FILE.name} says: {recorded}"
    assert LEVELS.index(found) >= LEVELS.index(recorded), message


class _OnlyRecordedCases:
    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if getattr(item.function, "is_recorded", False)]


def rewrite():
    RECORDED.clear()
    status = pytest.main(["-q", str(FILE.parent)], plugins=[_OnlyRecordedCases()])
    if status == pytest.ExitCode.OK:
        lines = (f"{name} {level}\n" for name, level in sorted(_seen.items()) if level != "nothing")
        FILE.write_text("".join(lines))
    return status


if __name__ == "__main__":
    from tests.support.hazards import record  # the module that the cases see, which this one is not

    sys.exit(record.rewrite())
