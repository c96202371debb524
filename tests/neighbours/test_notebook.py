"""A real IPython kernel in another process, reached as Jupyter reaches it."""

import textwrap

import pytest
from jupyter_client.manager import KernelManager


@pytest.fixture
def cell(tmp_path, monkeypatch):
    for variable in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(variable, str(tmp_path))
    manager = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    manager.kernel_spec_manager.kernel_dirs = []  # so that it starts this very Python
    manager.start_kernel()
    client = manager.blocking_client()
    client.start_channels()

    def run(source):
        """What the cell shows: by MIME type, or under "error" or "text" (printed)."""
        shown = {}

        def collect(message):
            content = message["content"]
            shown.update(content.get("data", {}))
            if "traceback" in content:
                shown["error"] = "\n".join(content["traceback"])
            shown["text"] = shown.get("text", "") + content.get("text", "")

        client.execute_interactive(textwrap.dedent(source), output_hook=collect, timeout=120)
        return shown

    try:
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_cells_are_compiled_and_can_be_redefined(cell):
    def value(source):
        shown = cell(source)
        assert "error" not in shown, shown["error"]
        return shown.get("text/plain")

    value("%colors nocolor\nimport numpy as np, accel\nx, scale = np.arange(4), 2")
    value("def helper(x):\n    return x + 1")
    # The loop and the branch can be compiled only from source.
    definition = """
        %time pass
        @accel.kernel(strict=True)
        def f(x):
            total = 0
            for v in helper(x):
                if v > {}:
                    total += v * scale
            return int(total)
    """
    value(definition.format(0))
    assert value("f(x)") == "20"
    value("scale = 3")
    assert value("f(x)") == "30"
    value("def helper(x):\n    return x + 2")
    assert value("f(x)") == "42"
    value("old = f")
    value(definition.format(3))
    assert value("f(x), old(x)") == "(27, 42)"
    value(definition.format(3))
    assert value("f(x), f.cache_info().compiles") == "(27, 0)"

    value("@accel.kernel\ndef noisy(x):\n    print((x * x + 1).sum())\n    return x[9]")
    shown = cell("noisy(x)")
    assert shown["text"] == "18\n" and "IndexError" in shown["error"]
    assert "return x[9]" in shown["error"]

    shown = cell("accel.compare(f, x)")
    assert "<caption>f: matches NumPy</caption>" in shown["text/html"]
    assert "calls to break even" in shown["text/plain"] and not shown["text"]
    assert "f(x)" in cell("import inspect; print(inspect.getsource(f))")["text"]
