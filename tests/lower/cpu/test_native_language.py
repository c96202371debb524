"""The native language refuses what it would otherwise run differently from Python."""

import runpy
from types import ModuleType

import pytest

from lower.cpu.native.translate import translate


@pytest.mark.parametrize(
    "loop", ["for k in range(0, n, 2): pass", "for k in range(n): pass\n    else: return 1"]
)
def test_a_loop_with_a_step_or_an_else_is_refused(loop, tmp_path):
    path = tmp_path / "native.py"
    path.write_text(f"def f(n: 'Word'):\n    {loop}\n")
    module = ModuleType("native")
    vars(module).update(runpy.run_path(str(path)))
    with pytest.raises(SyntaxError, match="not a native statement"):
        translate([module], ["f"], "x86_64")
