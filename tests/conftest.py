"""Keeps the tests away from the user's own cache and settings."""

import gc
import os
import shutil
import signal
import tempfile
import threading
from unittest import mock

import pytest

from lower.cpu import workers
from tracer.traces import stores

pytest.register_assert_rewrite("tests.support")


def pytest_configure(config):
    # A shell's background job starts with Ctrl-C ignored, and several tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder, owner = tempfile.mkdtemp(prefix="accel-tests-"), os.getpid()
    # A forked child that ends by an exception runs this too, and must leave the folder alone.
    config.add_cleanup(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    os.environ["ACCEL_CACHE_DIR"] = folder
    for setting in "ACCEL_DISABLE", "OMP_NUM_THREADS":
        os.environ.pop(setting, None)
    # Processes that the tests start must import this checkout too.
    paths = [str(config.rootpath), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def pytest_collection_finish():
    # Otherwise each full collection goes through every library and test that has been loaded.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)  # tracing makes many objects and few cycles


@pytest.fixture(autouse=True)
def traces_afresh_when_patching(request):
    """A patched tracer has the source of the real one, so the two must not share stored traces."""
    if "monkeypatch" in request.fixturenames and "cache_dir" not in request.fixturenames:
        recall = "accel.caching.stored_traces.StoredTraces.recall"
        request.getfixturevalue("monkeypatch").setattr(recall, lambda *_: None)


@pytest.fixture(autouse=True)
def ignores_threads_of_earlier_tests():
    """Such as Dask's pool. They would keep some changes to objects from running compiled."""
    if not (idle := {*threading.enumerate()} - {threading.current_thread()}):
        yield
        return
    usual = stores._may_meddle
    with mock.patch.object(stores, "_may_meddle", lambda t: t not in idle and usual(t)):
        yield


@pytest.fixture
def any_effort(monkeypatch):
    """Compile, however little work the calls have to show for it."""
    monkeypatch.setattr("tracer.traces.effort.FREE_TRACING", 10**7)
    monkeypatch.setattr("accel.serving.budget.Budget.calls_to_wait", lambda *_, **__: 0)


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """An empty disk cache, for this test and for the processes that it starts."""
    workers.dismiss()  # an earlier test's would store its code here
    folder = tmp_path / "cache"
    monkeypatch.setenv("ACCEL_CACHE_DIR", str(folder))
    return folder
