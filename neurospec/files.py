"""Reading and writing files, so that a fault names the file and a failure leaves the earlier one untouched."""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from neurospec.errors import InputError, NeurospecError, suggestion

# The decoder of each suffix that an image may have.
IMAGE_FORMATS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm"), "picture"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    **dict.fromkeys((".iml", ".imc"), "van Hateren"),
    **dict.fromkeys((".pic", ".rgbe"), "radiance"),
    ".hdr": "radiance or ENVI",
    ".exr": "exr",
    ".npy": "npy",
    ".mat": "mat",
}


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` once the block has succeeded."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    scratch = target.with_name(f".{target.stem}.{uuid.uuid4().hex[:8]}{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def reading(name: str | Path) -> Iterator[None]:
    """Turn whatever a decoder raises on a bad file into an error that names the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (NeurospecError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, MemoryError):
            raise InputError(f"Cannot read {name}: there is not enough memory for it.") from error
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise InputError(f"Cannot read {name}: {error.strerror.lower()}.") from error
        # A decoder fails alike on a file that is cut short and on a sound one of a kind that it does not know.
        raise InputError(
            f"Cannot read {name}: its decoder says “{error}”. The file may be of a kind that neurospec does not "
            "read, or truncated."
        ) from error


def require_file(path: Path) -> None:
    """Refuse what is missing, empty or not a file."""
    if not path.exists():
        hint = suggestion(path.name, (entry.name for entry in path.parent.glob("*")))
        raise InputError(f"{path} does not exist.{hint if hint.endswith('?') else ''}")
    if not path.is_file():
        raise InputError(f"{path} is {'a folder, ' if path.is_dir() else ''}not a regular file.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
