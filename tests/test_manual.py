import inspect
import re
import runpy
import subprocess
import sys

import pytest

import accel
from tests.support.manual import PAGES, PATHS, ROOT, Page


@pytest.mark.parametrize(
    "page", [p for p in PAGES if not p.needs_cuda_environment], ids=lambda page: page.name
)
def test_snippets_run_and_print_what_is_shown(page, tmp_path):
    command = [sys.executable, page.write_script(tmp_path)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "FallbackWarning" not in done.stderr, done.stderr
    page.check(done.stdout)


def test_a_page_that_shows_the_wrong_output_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tests.support.manual.ROOT", tmp_path)
    (tmp_path / "a.md").write_text("```python\nprint(1, 2)\n```\n\n```output\n... 3\n```\n")
    page = Page(tmp_path / "a.md")
    runpy.run_path(page.write_script(tmp_path), run_name="__main__")
    with pytest.raises(AssertionError, match="but its snippet prints"):
        page.check(capsys.readouterr().out)


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda p: p.stem)
def test_examples_compile_whole_and_match_numpy(path, capsys):
    example = runpy.run_path(path)
    example["main"](size=example["SIZE"] // 8)
    assert ": matches NumPy\n" in capsys.readouterr().out


def test_the_reference_names_everything_that_is_exported():
    reference = (ROOT / "docs/api.md").read_text()
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", reference))))
    assert set(re.findall(r"`accel\.(\w+)", reference)) == set(accel.__all__)
    members = {*inspect.signature(accel.kernel).parameters, *accel.CacheInfo._fields}
    for kind in accel.Comparison, accel.Func, accel.Input:
        members |= {name for name in vars(kind) if not name.startswith("_")}
    assert members - words == set()


@pytest.mark.parametrize("path", PATHS[1:], ids=lambda path: path.name)
def test_the_source_files_that_a_page_names_exist(path):
    named = re.findall(r"`((?:accel|tracer|lower|tests|bench)/[\w/.]*)`", path.read_text())
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_links_to_sections_lead_to_a_heading(path):
    for page, anchor in re.findall(r"\]\(([\w./]*)#([^)]+)\)", path.read_text()):
        text = (path.parent / (page or path.name)).read_text().lower()
        headings = re.findall(r"^#+ (.*)$", text, re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
