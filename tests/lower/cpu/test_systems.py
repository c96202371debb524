"""Each system's file, as far as it can be tried on another. tests/platforms runs them for real."""

import ctypes
import os
import struct
import sys

import numpy as np
import pytest

from lower.cpu import system
from lower.cpu.system import windows

if sys.platform != "win32":
    from lower.cpu.system import linux, macos
    from tests.platforms.apple_library import M1_PRO, sysctl_of

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="it imports Unix's modules")


def test_this_system_describes_itself():
    assert system.IS_KNOWN
    assert 1 <= system.usable_cores() <= os.cpu_count()
    assert all(1 << 12 <= size < 1 << 31 for size in system.cache_sizes().values())


def test_a_new_folder_of_ours_is_private(tmp_path):
    folder = tmp_path / "ours"
    folder.mkdir(0o700)
    assert system.is_private(str(folder), folder.stat())


@unix_only
@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2.5),
        ("0::/elsewhere", {"cpu.max": "50000 100000"}, 0.5),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("3:cpuacct,cpu:/", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, np.inf),
    ],
)
def test_cpu_quota(tmp_path, membership, files, quota):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert linux.cpu_quota(str(tmp_path), str(tmp_path / "membership")) == quota


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity masks here")
def test_the_affinity_mask_limits_the_cores():
    mask = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(mask)])
    try:
        assert system.usable_cores() == 1
    finally:
        os.sched_setaffinity(0, mask)


@unix_only
@pytest.mark.parametrize(
    "facts",
    [
        "vendor_id: x\ncpu family: 6\nmodel: 1\nstepping: 1\nflags: ",
        "CPU implementer\t: 0x41\nCPU variant\t: 0x3\nCPU part\t: 0xd0c\nFeatures\t: ",
    ],
    ids=["x86", "ARM"],
)
def test_linux_knows_a_cpu_by_its_features(monkeypatch, facts):
    def described(features, speed=1):
        monkeypatch.setattr(linux, "_read", lambda *_: f"BogoMIPS: {speed}\n{facts}{features}")
        return linux.describe_cpu()

    assert described("one two") == described("one two", speed=2) != described("one")


@unix_only
def test_macos_counts_only_performance_cores_and_their_share_of_the_cache(monkeypatch):
    monkeypatch.setattr(ctypes.pythonapi, "sysctlbyname", sysctl_of(M1_PRO), raising=False)
    assert macos.usable_cores() == 8
    sizes = {"l1_bytes": 128 << 10, "l2_bytes": 3 << 20, "l3_bytes": 12 << 20, "line_bytes": 128}
    assert macos.cache_sizes() == sizes
    assert "M1 Pro" in macos.describe_cpu()


@unix_only
def test_macos_with_one_kind_of_core(monkeypatch):
    values = {"hw.l1dcachesize": 1 << 15, "hw.l2cachesize": 1 << 18}
    monkeypatch.setattr(ctypes.pythonapi, "sysctlbyname", sysctl_of(values), raising=False)
    assert macos.usable_cores() == os.cpu_count()
    assert macos.cache_sizes() == {"l1_bytes": 1 << 15, "l2_bytes": 1 << 18}
    assert not macos.describe_cpu()


def test_windows_finds_who_may_write():
    def identifier(authority, *parts):
        return struct.pack(f"<BB5xB{len(parts)}I", 1, len(parts), authority, *parts)

    def entry(kind, flags, rights, who):
        return struct.pack("<BBHI", kind, flags, 8 + len(identifier(*who)), rights) + identifier(
            *who
        )

    user, users, everyone = (5, 21, 1, 2, 3, 1001), (5, 32, 545), (1, 0)
    read, modify = 0x1200A9, 0x1301BF
    entries = [
        entry(1, 0, modify, everyone),  # denied
        entry(0, 0, read, everyone),
        entry(0, 0x0B, modify, everyone),  # only for what is made inside
        entry(0, 0x10, modify, users),
    ]
    owner, listed = identifier(*user), b"".join(entries)
    access_list = struct.pack("<BxHH2x", 2, 8 + len(listed), len(entries)) + listed
    header = struct.pack("<BxH4I", 1, 0x8004, 20, 0, 0, 20 + len(owner))
    assert list(windows.writers(header + owner + access_list)) == [user, users]
    assert list(windows.writers(struct.pack("<BxH4I", 1, 0x8000, 20, 0, 0, 0) + owner)) == [
        everyone
    ]
