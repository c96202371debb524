"""Kernels on a damaged, crowded or unusable disk cache still give the right answer."""

import os

import numpy as np
import pytest

from accel import kernel
from accel.caching import disk_cache
from lower.cpu import host, system
from tests.support.oracle import assert_same

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX permissions and limits")

X = np.linspace(1, 2, 37)
CALL = """
f = kernel(lambda x: (x * 2 + 1).sum(), strict=True)
print(f(np.ones(9)), f.cache_info().compiles)
"""


def doubled(x):
    return x * 2 + 1


def halved(x):
    return x / 2 + 1


def compiles(function):
    """How often a new kernel compiles, which is 0 if the disk serves it."""
    fast = kernel(function, strict=True)
    assert_same(function(X), fast(X), exact=True)
    return fast.cache_info().compiles


def new_entry(cache_dir, function):
    before = set(cache_dir.glob("*"))
    assert compiles(function) == 1
    (entry,) = (
        e for e in set(cache_dir.glob("*")) - before if type(disk_cache.load(e.stem)) is tuple
    )
    return entry


@pytest.fixture
def entry(cache_dir):
    kernel(halved, cache=False)(X)  # loads the runtime, which would have entries of its own
    return new_entry(cache_dir, doubled)


def test_a_damaged_or_foreign_entry_is_replaced(cache_dir, entry):
    whole, foreign = entry.read_bytes(), new_entry(cache_dir, halved).read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for contents in whole[:-1], flipped, foreign:
        entry.write_bytes(contents)
        assert [compiles(doubled), compiles(doubled)] == [1, 0]


def test_an_entry_that_cannot_be_linked_here_is_replaced(entry):
    objects, imports = disk_cache.load(entry.stem)
    disk_cache.store(
        entry.stem, ([code.replace(b"accel_", b"other_") for code in objects], imports)
    )
    assert [compiles(doubled), compiles(doubled)] == [1, 0]


def test_two_cpus_share_a_folder_but_no_entry(entry, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(host, "identity", lambda: "another CPU")
        assert [compiles(doubled), compiles(doubled)] == [1, 0]
    assert compiles(doubled) == 0


def test_a_cpu_is_known_by_its_features(monkeypatch):
    def identity(features):
        monkeypatch.setattr(system, "describe_cpu", lambda: features)
        return host.identity.__wrapped__()

    assert identity("sse2 avx2") == identity("sse2 avx2") != identity("sse2")


def test_a_folder_that_others_can_write_is_not_loaded_from(entry):
    entry.parent.chmod(0o777)
    assert compiles(doubled) == 1


def test_with_no_home(tmp_path, monkeypatch):
    monkeypatch.delenv("ACCEL_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "absent"))
    assert [compiles(doubled), compiles(doubled)] == [1, 1]
    assert not any(tmp_path.iterdir())


def test_with_a_full_disk(run_script, cache_dir):
    full = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    # Python would leave its own bytecode cut short.
    assert run_script(full + CALL, PYTHONDONTWRITEBYTECODE="1") == ["27.0", "1"]
    assert not any(cache_dir.iterdir())


def test_eight_processes_race_on_a_cold_cache(run_script, cache_dir):
    source = """
    import os
    import lower.cpu.emit, lower.pipeline, tracer.python  # once, and not in each child

    f = kernel(lambda x: (x * 2 + 1).sum(), strict=True)
    start, go = os.pipe()
    for _ in range(8):
        if not os.fork():
            os.read(start, 1)
            os._exit(int(f(np.ones(9))))
    os.write(go, bytes(8))
    print(*[os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(8)])
    print(f(np.ones(9)), f.cache_info().compiles)
    """
    assert run_script(source) == [*["27"] * 8, "27.0", "0"]
    assert {path.suffix for path in cache_dir.iterdir()} == {".accel"}


def test_a_kernel_in_two_objects_loads_from_disk(cache_dir, monkeypatch):
    def f(a):
        centred = a - a.mean(axis=0)
        return np.exp(centred / centred.std(axis=0)).max()

    monkeypatch.setattr("lower.cpu.runtime.threads", lambda: 2)
    a = np.random.default_rng(0).random((300, 200))
    first, second = kernel(f, strict=True), kernel(f, strict=True)
    assert first(a) == second(a) == pytest.approx(f(a))
    assert second.cache_info()[3:] == (0, 1)
    assert any(entry.read_bytes().count(b"\x7fELF") > 1 for entry in cache_dir.rglob("*.accel"))
