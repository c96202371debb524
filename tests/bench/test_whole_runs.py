import json
import subprocess
import sys

from tests.support import ROOT


def test_each_way_to_run_a_script_gets_a_figure():
    command = [sys.executable, "-m", "bench.whole_runs", "multiply_add", "--seconds=1e-4", "--auto"]
    command += ["--repeats=1"]
    done = subprocess.run([*command, "--json"], cwd=ROOT, capture_output=True, check=True)
    means = json.loads(done.stdout)["geomeans"]
    assert list(means) == ["empty cache", "warm cache", "--auto"]
    assert all(figure > 0 for pair in means.values() for figure in pair)
