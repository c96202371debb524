"""The command that shows whether a change alters the generated code."""

import shutil
import subprocess
import sys

from bench import codegen


def diff(*args):
    command = [sys.executable, "-m", "bench.codegen", "diff", *map(str, args)]
    return subprocess.run(command, cwd=codegen.ROOT, capture_output=True, text=True)


def test_the_code_is_the_same_in_another_process_and_a_change_is_shown(tmp_path):
    saved, edited = tmp_path / "saved", tmp_path / "edited"
    codegen.save_commit(None, ["softmax"], saved)
    assert "parallel for" in (saved / "softmax.ir").read_text()
    same = diff(saved, "softmax")
    assert (same.returncode, same.stdout) == (0, "0 of 2 files differ\n")

    shutil.copytree(saved, edited)
    llvm = edited / "softmax.ll"
    llvm.write_text(llvm.read_text().replace("fsub", "fadd"))
    changed = diff(saved, "--new", edited, "--lines", 20)
    assert changed.returncode == 1
    assert changed.stdout.startswith("softmax.ll: ")
    assert changed.stdout.endswith("1 of 2 files differ\n")
