"""What the assembly for Apple silicon shows without being run."""

import re

import numpy as np
import pytest

from bench.suite import WORKLOADS
from lower.cpu import jit
from lower.cpu.emit import emit
from lower.cpu.math.code import Code
from lower.cpu.math.floats import is_nan
from lower.pipeline import lower
from lower.target import Target
from tests.support.oracle import trace_call

M1 = Target("aarch64-unknown-none-elf", "apple-m1", "+reserve-x18")


def assembly(function, *args):
    return jit.assembly(emit(lower(trace_call(function, *args).program, M1).loops, M1).text, M1)


@pytest.mark.parametrize("name", ["multiply_add", "gelu", "heat_step_3d", "equation_of_state"])
def test_arithmetic_stays_in_vectors_and_only_our_own_code_is_called(name):
    text = assembly(WORKLOADS[name].function, *WORKLOADS[name].inputs(0.03))
    vectors, scalars = (
        len(re.findall(rf"\tf(add|sub|mul|div|mla)\t{r}", text)) for r in ("v", "[ds]")
    )
    assert vectors > scalars  # which are for the last few elements
    assert not re.search(
        r"\tbl\t(?!accel_|share|move|renew|run|task|nest|math\.|numpy\.cold\.|memcpy)", text
    )
    assert not re.search(r"\b[wx]18\b", text)  # Apple's own


def test_a_routines_tests_for_nan_are_quiet():
    code = Code("either", 2, M1)
    routine = code.finish((is_nan(code.parameter("double")) | is_nan(code.parameter("double")),))
    source = "\n".join(routine.definitions.values()).replace("internal ", "")
    assert "\tfcm" not in (text := jit.assembly(source, M1)) and "\tcm" in text


def test_tests_for_nan_are_quiet():
    text = assembly(lambda x, y: np.isnan(x) | np.isnan(y), np.ones(999), np.ones(999))
    assert not re.search(r"\tfcm(ge|gt)\t", text)


def test_a_comparison_is_quiet_and_short():
    text = assembly(lambda x, y: np.where(x >= y, x, 0.0), np.ones(999), np.ones(999))
    assert "\tfmax\tv" in text
    assert not re.search(r"\tf?cm(ge|gt)\tv\d+\.2d", text)
