"""A store of finished work, keyed by everything that the work depends on, so that an interrupted job resumes."""

import hashlib
import io
import logging
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

from neurospec.errors import InputError
from neurospec.files import make_folder, replacing
from neurospec.jobs.fingerprints import fingerprint

FORMAT_VERSION = 1
SUFFIX = ".checkpoint"

Made = TypeVar("Made")


class Checkpoints:
    """A folder with a file for each piece of work. With no folder, nothing is stored.

    A value is made of Python's own data types, NumPy's arrays, and neurospec's dataclasses, such as an estimate.
    A key is a `fingerprint`. Several processes may share a folder.

    A folder that cannot be written is refused, unless it `is_optional`, as a cache is: the work then goes on unsaved.
    """

    def __init__(self, folder: str | os.PathLike[str] | None, is_optional: bool = False) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self.is_optional, self._has_failed = is_optional, False

    def remember(self, work: Callable[..., Made], /, *arguments: Any, **options: Any) -> Made:
        """`work(*arguments, **options)`, unless that very call has been finished before."""
        if self.folder is None:
            return work(*arguments, **options)
        key = fingerprint(work, arguments, sorted(options.items()))
        try:
            return self[key]
        except KeyError:
            pass
        value = self[key] = work(*arguments, **options)
        return value

    def __getitem__(self, key: str) -> Any:
        """A damaged or unreadable file counts as missing, so its work is done again."""
        if self.folder is not None:
            with suppress(OSError, pickle.UnpicklingError):
                header, _, body = (self.folder / f"{key}{SUFFIX}").read_bytes().partition(b"\n")
                if header == _header(key, body):
                    return _DataOnly(io.BytesIO(body)).load()
        raise KeyError(key)

    def __setitem__(self, key: str, value: Any) -> None:
        if self.folder is None or self._has_failed:
            return
        body = pickle.dumps(value)
        _DataOnly(io.BytesIO(body)).load()  # refuse now what could not be read back
        try:
            with replacing(make_folder(self.folder) / f"{key}{SUFFIX}") as scratch:
                scratch.write_bytes(_header(key, body) + b"\n" + body)
        except (OSError, InputError) as error:
            if not self.is_optional:
                raise
            self._has_failed = True
            logging.getLogger(__name__).warning("%s The work goes on, but cannot resume if interrupted.", error)

    def discard(self, key: str) -> None:
        if self.folder is not None:
            with suppress(OSError):
                (self.folder / f"{key}{SUFFIX}").unlink()

    def clear(self) -> None:
        """Delete the checkpoints, and the folder if nothing else is in it."""
        if self.folder is not None:
            for path in self.folder.glob(f"*{SUFFIX}"):
                path.unlink(missing_ok=True)
            with suppress(OSError):
                self.folder.rmdir()


def _header(key: str, body: bytes) -> bytes:
    return f"neurospec checkpoint {FORMAT_VERSION} {key} {hashlib.sha256(body).hexdigest()}".encode()


class _DataOnly(pickle.Unpickler):
    """A folder of results may come from someone else, so a checkpoint names no function to call."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package == "numpy" and name in ("dtype", "ndarray", "scalar", "_reconstruct", "_frombuffer"):
            return super().find_class(module, name)
        if (module, name) == ("builtins", "complex"):
            return complex
        if package == "neurospec" and "__main__" not in module:
            kind = super().find_class(module, name)
            is_own = isinstance(kind, type) and kind.__module__ == module
            if is_own and (is_dataclass(kind) or issubclass(kind, tuple | Enum)):
                return kind
        raise pickle.UnpicklingError(f"A checkpoint holds only data, and {module}.{name} is not.")
