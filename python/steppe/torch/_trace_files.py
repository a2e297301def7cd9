"""The folder of traced graphs. Loading one may run code, so it is guarded as the kernel cache's folder is."""

import contextlib
import hashlib
import logging
import os
import stat
import tempfile
from pathlib import Path

_log = logging.getLogger("steppe")

_MOST_BYTES = 128 << 20
_SUFFIX = ".trace"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path | None:
    """None if nothing is to be kept on disk."""
    chosen = os.environ.get("STEPPE_CACHE_DIR")
    if chosen:
        return None if chosen == "off" else Path(chosen, "traces")
    for variable, inside in (("XDG_CACHE_HOME", "steppe"), ("HOME", ".cache/steppe")):
        if os.path.isabs(root := os.environ.get(variable, "")):
            return Path(root, inside, "traces")
    return None


def read(path: Path) -> bytes | None:
    try:
        with path.with_suffix(_SUFFIX).open("rb") as file:
            _check_private(path.parent.stat(), os.fstat(file.fileno()))
            checksum, contents = file.read(_CHECKSUM_BYTES), file.read()
            with contextlib.suppress(OSError):
                os.utime(file.fileno())
    except FileNotFoundError:
        return None
    except OSError as error:
        _log.info("The traced graph %s is not used: %s", path, error)
        return None
    if checksum != hashlib.sha256(contents).digest():
        _log.info("The traced graph %s is damaged.", path)
        return None
    return contents


def write(path: Path, contents: bytes) -> None:
    try:
        for each in (path.parent.parent, path.parent):
            each.mkdir(0o700, parents=True, exist_ok=True)
        _check_private(path.parent.stat())
        # Other processes see it whole or not at all. What a crash leaves has the suffix, so it is trimmed in time.
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=_SUFFIX, delete=False) as file:
            file.write(hashlib.sha256(contents).digest() + contents)
        os.replace(file.name, path.with_suffix(_SUFFIX))
        _trim(path.parent)
    except OSError as error:
        _log.info("The traced graph %s is not kept: %s", path, error)


def _check_private(*states: os.stat_result) -> None:
    if any(state.st_uid != os.geteuid() or state.st_mode & (stat.S_IWGRP | stat.S_IWOTH) for state in states):
        raise PermissionError("another user owns it or may write to it")


def _trim(where: Path) -> None:
    """The least recently used go."""
    entries = []
    for path in where.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            entries.append((path.stat(), path))
    total = 0
    for state, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total += state.st_size
        if total > _MOST_BYTES:
            path.unlink(missing_ok=True)
