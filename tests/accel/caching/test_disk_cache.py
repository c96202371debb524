"""The disk cache by itself. Whatever is wrong with it, a load is either right or a miss."""

import errno
import os
import signal
import stat
import subprocess
import sys

import llvmlite
import numpy as np
import pytest

from accel.caching import disk_cache
from tests.support import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX permissions and signals")

VALUE = [bytes(range(256)) * 2], ("a\nb",)
KEY, OTHER_KEY = "0" * 64, "0" * 63 + "1"


@pytest.fixture
def entry(cache_dir):
    disk_cache.store(KEY, VALUE)
    (path,) = cache_dir.iterdir()
    return path


def start(script):
    prelude = f"import os\nfrom accel.caching import disk_cache\nKEY = {KEY!r}\n"
    return subprocess.Popen([sys.executable, "-c", prelude + script], cwd=ROOT)


def test_round_trip_through_a_private_folder(entry):
    assert disk_cache.load(KEY) == VALUE
    assert disk_cache.load(OTHER_KEY) is None
    assert [stat.S_IMODE(p.stat().st_mode) for p in (entry.parent, entry)] == [0o700, 0o600]


def test_every_truncation_and_every_flipped_byte_is_a_miss(entry):
    whole = entry.read_bytes()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]:
            entry.write_bytes(damaged)
            assert disk_cache.load(KEY) is None
    disk_cache.store(KEY, VALUE)
    assert disk_cache.load(KEY) == VALUE


def test_an_entry_under_another_name_is_a_miss(entry):
    entry.rename(entry.with_name(entry.name.replace(KEY, OTHER_KEY)))
    assert disk_cache.load(OTHER_KEY) is None


@pytest.mark.parametrize("make", ["mkdir", "mkfifo"])
def test_something_that_is_no_file_is_a_miss(entry, make):
    entry.unlink()
    getattr(os, make)(entry)
    assert disk_cache.load(KEY) is None


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_not_used(entry, mode, caplog):
    entry.parent.chmod(mode)
    assert disk_cache.load(KEY) is None
    disk_cache.store(OTHER_KEY, VALUE)
    assert list(entry.parent.iterdir()) == [entry]
    assert caplog.text.count("other users can write") == 1


def test_a_file_that_others_can_write_is_not_loaded(entry):
    entry.chmod(0o666)
    assert disk_cache.load(KEY) is None


def test_another_users_folder_is_not_loaded_from(entry, monkeypatch):
    if os.geteuid() == 0:
        os.chown(entry.parent, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert disk_cache.load(KEY) is None


def test_the_default_folder_is_in_the_home_and_a_missing_home_is_not_made(tmp_path, monkeypatch):
    home = tmp_path / "home"
    monkeypatch.delenv("ACCEL_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(home))
    disk_cache.store(KEY, VALUE)
    disk_cache.clear()
    assert disk_cache.load(KEY) is None
    assert not home.exists()
    home.mkdir()
    disk_cache.store(KEY, VALUE)
    assert len(list(home.rglob("*.accel"))) == 1


def test_a_folder_that_cannot_be_made(cache_dir):
    cache_dir.write_text("a file is in the way")
    disk_cache.store(KEY, VALUE)
    disk_cache.clear()
    assert disk_cache.load(KEY) is None


def test_a_read_only_cache_is_still_read(entry, monkeypatch):
    # Permissions would not stop root, so this stands in for a read-only file system.
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    real_open = os.open
    monkeypatch.setattr(os, "open", lambda *a: refuse() if a[1] & os.O_CREAT else real_open(*a))
    monkeypatch.setattr(os, "utime", refuse)
    disk_cache.store(OTHER_KEY, VALUE)
    assert disk_cache.load(OTHER_KEY) is None
    assert disk_cache.load(KEY) == VALUE


def test_a_full_disk_leaves_the_old_entry_and_nothing_else(entry):
    writer = start(
        "import resource\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "disk_cache.store(KEY, bytes(100_000))"
    )
    assert writer.wait(60) == 0
    assert list(entry.parent.iterdir()) == [entry]
    assert disk_cache.load(KEY) == VALUE


def test_a_killed_writer_leaves_no_entry_and_its_file_is_swept_up_later(cache_dir):
    writer = start("os.replace = lambda *_: os.kill(os.getpid(), 9)\ndisk_cache.store(KEY, b'new')")
    assert writer.wait(60) == -signal.SIGKILL
    assert disk_cache.load(KEY) is None
    (partial,) = cache_dir.iterdir()
    disk_cache.store(KEY, VALUE)
    assert partial.exists()  # for all we know, its writer is still at work
    os.utime(partial, (0, 0))
    disk_cache.store(KEY, VALUE)
    assert not partial.exists()


def test_racing_processes_only_ever_see_whole_entries(cache_dir):
    script = (
        "for turn in range(100):\n"
        "    disk_cache.store(KEY, (bytes([turn]) * 50_000, turn))\n"
        "    code, turn = disk_cache.load(KEY)\n"
        "    assert code == bytes([turn]) * 50_000\n"
    )
    racers = [start(script) for _ in range(8)]
    assert [racer.wait(120) for racer in racers] == [0] * 8
    assert len(list(cache_dir.iterdir())) == 1


def test_the_size_cap_holds(cache_dir, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 32_000)
    for k in range(200):
        disk_cache.store(disk_cache.key(str(k)), VALUE)
    disk_cache.store(KEY, bytes(40_000))
    assert 16_000 < sum(path.stat().st_size for path in cache_dir.iterdir()) <= 32_000


def test_the_least_recently_used_entry_goes_first(cache_dir, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 16 * 1200)
    keys = [KEY, OTHER_KEY, "0" * 63 + "2"]
    for key in keys[:2]:
        disk_cache.store(key, VALUE)
    for age, path in enumerate(sorted(cache_dir.iterdir())):
        os.utime(path, (age, age))
    disk_cache.load(KEY)
    disk_cache.store(keys[2], VALUE)
    assert [disk_cache.load(key) is not None for key in keys] == [True, False, True]


def test_clear_leaves_other_files(entry):
    notes = entry.with_name("notes.accel")
    notes.write_text("mine")
    disk_cache.clear()
    assert list(entry.parent.iterdir()) == [notes]


def test_keys_keep_their_parts_apart():
    assert disk_cache.key("ab", "c") == disk_cache.key("ab", "c") != disk_cache.key("a", "bc")


@pytest.mark.parametrize(
    ("module", "name"), [(sys, "version"), (np, "__version__"), (llvmlite, "__version__")]
)
def test_keys_depend_on_versions(module, name, monkeypatch):
    monkeypatch.setattr(disk_cache, "_compiler_identity", disk_cache._compiler_identity.__wrapped__)
    before = disk_cache.key("program")
    monkeypatch.setattr(module, name, "0.0")
    assert disk_cache.key("program") != before


def test_the_source_digest_follows_edits_but_not_bytecode(tmp_path):
    source, roots = tmp_path / "cpu" / "pool.ll", [str(tmp_path)]
    (tmp_path / "cpu" / "__pycache__").mkdir(parents=True)
    source.write_text("ret i32 0")
    os.utime(source, (1, 1))
    before = disk_cache._source_digest(roots)
    (tmp_path / "cpu" / "__pycache__" / "jit.pyc").write_text("bytecode")
    assert disk_cache._source_digest(roots) == before
    source.write_text("ret i32 1")
    assert disk_cache._source_digest(roots) != before
