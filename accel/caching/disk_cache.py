"""Traces and object code, kept between processes.

An entry is one file: a checksum, and plain values as `marshal` writes them. Loading code runs it,
so only files that this user alone can write are read. Whatever goes wrong here, the caller sees
only a miss.
"""

from __future__ import annotations

import marshal
import os
import re
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np

from accel import config
from lower.cpu import system

MAX_BYTES = 256 * 2**20

# Keys fall into shards by their first digit, and each shard gets an equal share of MAX_BYTES, so a
# store has to look at only a part of the folder.
_SHARDS = 16
_ABANDONED_SECONDS = 3600  # a partial file this old has lost its writer
_CHECKSUM_BYTES = 32
_OUR_FILES = r"[0-9a-f]{64}\.accel(\.[0-9a-f]{16}\.partial)?"


def key(*parts: str) -> str:
    """The key for code that depends on these strings and on the compiler that makes it."""
    return sha256(ascii([_compiler_identity(), parts]).encode()).hexdigest()


def load(key: str) -> Any:
    """What was stored under this key, if it is still intact; or None."""
    try:
        location = folder()
        if location is None or not _is_private_folder(location):
            return None
        path = _entry_path(location, key)
        with open(path, "rb", opener=_open_without_waiting) as file:
            status = os.fstat(file.fileno())
            is_plain = stat.S_ISREG(status.st_mode) and _fits(status.st_size)
            if not (is_plain and system.is_private(path, status)):
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, payload):
        return None
    with suppress(OSError):
        os.utime(path)  # the least recently used entries are the first to go
    return marshal.loads(payload)


def as_bytes(value: Any) -> bytes:
    """In a version of the format that does not depend on what else refers to the objects."""
    return marshal.dumps(value, 2)


def store(key: str, value: Any) -> None:
    """Keep it, if that is possible. Readers see the whole entry or none of it."""
    payload = as_bytes(value)
    with suppress(OSError):
        location = folder()
        if location is None or not _fits(_CHECKSUM_BYTES + len(payload)):
            return
        os.makedirs(location, mode=0o700, exist_ok=True)
        if _is_private_folder(location):
            _write_atomically(_entry_path(location, key), _checksum(key, payload) + payload)
            _trim(location, shard=key[0])


def clear() -> None:
    """Remove every entry. Other files in the folder are left alone."""
    if (location := folder()) is not None:
        for path, _ in _files(location):
            _remove(path)


def usage() -> tuple[int, int]:
    """The number of our files in the folder, and their bytes."""
    location = folder()
    sizes = [status.st_size for _, status in _files(location)] if location else []
    return len(sizes), sum(sizes)


def folder() -> str | None:
    """Where the entries are; None for a user without a home, unless ACCEL_CACHE_DIR is set."""
    if chosen := os.environ.get("ACCEL_CACHE_DIR"):
        return os.path.expanduser(chosen)
    import platformdirs

    try:
        location = platformdirs.user_cache_dir("accel", appauthor=False)
    except (KeyError, OSError, RuntimeError):
        return None
    home = os.path.expanduser("~")
    homeless = location.startswith(home) and not os.path.isdir(home)
    return None if homeless or not os.path.isabs(location) else location


@cache
def _compiler_identity() -> list[str]:
    import llvmlite  # the top package only; it does not load LLVM

    sources = _source_digest(config.FOLDERS)
    return [sys.version, sys.implementation.name, np.__version__, llvmlite.__version__, sources]


def _source_digest(roots: Sequence[str]) -> str:
    """It goes by sizes and time stamps, as Python does when it reuses their bytecode."""
    if not all(map(os.path.isdir, roots)):  # in a zip file, say
        return os.urandom(16).hex()  # no entry of another process will match
    return sha256(as_bytes(sorted(_stamps_under(roots)))).hexdigest()


def _stamps_under(roots: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    folders = [*roots]
    for entry in (entry for root in folders for entry in os.scandir(root)):
        try:
            if not entry.is_dir():
                yield entry.path, (status := entry.stat()).st_size, status.st_mtime_ns
            elif entry.name != "__pycache__":
                folders.append(entry.path)
        except OSError:
            continue


def _entry_path(location: str, key: str) -> str:
    return os.path.join(location, f"{key}.accel")


def _checksum(key: str, payload: bytes) -> bytes:
    # The key is part of it, so a sound entry under another's name is rejected too.
    return sha256(key.encode() + payload).digest()


def _fits(size: int) -> bool:
    return size <= MAX_BYTES // _SHARDS


def _is_private_folder(location: str) -> bool:
    private = system.is_private(location, os.stat(location))
    if not private:
        _report_shared(location)
    return private


@cache
def _report_shared(location: str) -> None:
    import logging  # not `warnings`, which a filter can turn into an exception in the user's call

    logging.getLogger("accel").warning(
        "accel is not using its disk cache, because other users can write to %s", location
    )


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))  # it might be a named pipe


def _write_atomically(path: str, contents: bytes) -> None:
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(contents)
        os.replace(partial, path)
    finally:
        _remove(partial)


def _files(location: str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    with suppress(OSError):
        for name in os.listdir(location):
            if name.startswith(prefix) and re.fullmatch(_OUR_FILES, name):
                path = os.path.join(location, name)
                with suppress(FileNotFoundError):  # another process got there first
                    yield path, os.lstat(path)


def _trim(location: str, shard: str) -> None:
    room = MAX_BYTES // _SHARDS
    for path, status in sorted(_files(location, shard), key=lambda file: -file[1].st_mtime_ns):
        room -= status.st_size
        abandoned = path.endswith(".partial") and time.time() - status.st_mtime > _ABANDONED_SECONDS
        if abandoned or room < 0:
            _remove(path)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
