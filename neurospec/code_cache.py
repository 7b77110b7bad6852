"""Compiled code, kept in the user's cache folder for later processes. Without that folder, it is compiled again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from neurospec.errors import NeurospecError
from neurospec.files import replacing

DIGEST_BYTES = 32


def name_of(*parts: object) -> str:
    """`parts` must hold all that the code depends on."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def read_code(name: str) -> bytes | None:
    """A file that is damaged would crash the process, so each begins with a digest of the rest."""
    try:
        content = _path(name).read_bytes()
    except OSError:
        return None
    with suppress(OSError):  # a read-only cache still serves
        os.utime(_path(name))
    code = content[DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == content[:DIGEST_BYTES] else None


def keep_code(name: str, code: bytes, most_files: int) -> None:
    """Of the files with this name's suffix, the `most_files` that were used last are kept."""
    path = _path(name)
    with suppress(OSError, NeurospecError):  # a cache that is read-only or full
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(hashlib.sha256(code).digest() + code)
        for old in sorted(path.parent.glob(f"*{path.suffix}"), key=os.path.getmtime)[:-most_files]:
            old.unlink()


def _path(name: str) -> Path:
    return Path(platformdirs.user_cache_dir("neurospec"), name)
