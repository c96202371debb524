"""The pages whose snippets need PyTorch or a GPU."""

import runpy

import pytest

from tests.support.manual import PAGES


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.needs_cuda_environment], ids=lambda page: page.name
)
@pytest.mark.filterwarnings("error::accel.FallbackWarning")
def test_snippets_run_and_print_what_is_shown(page, gpu, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(page.write_script(tmp_path)), run_name="__main__")
    page.check(capsys.readouterr().out)
