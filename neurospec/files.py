"""Reading and writing files: a fault names the file, a failure leaves the earlier one, and no input is replaced."""

import os
import shutil
import stat
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from neurospec.errors import InputError, NeurospecError, OverwriteError, WriteError, suggestion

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
RESULT_SUFFIXES = (".nc", ".nc4", ".netcdf", ".h5")


Name = str | os.PathLike[str]


@dataclass(frozen=True)
class InputFile:
    """A file as it was when it was opened."""

    name: str  # as the user spelt it
    path: Path  # absolute
    size: int
    modified: int

    @property
    def spellings(self) -> tuple[str, str]:
        return self.name, str(self.path)

    def is_unchanged(self) -> bool:
        status = _status(self.path)
        return status is not None and (status.st_size, status.st_mtime_ns) == (self.size, self.modified)


@dataclass
class Ledger:
    """The files that one run reads and writes, each with its identity, which no spelling of a path changes."""

    inputs: dict[InputFile, object] = field(default_factory=dict)
    outputs: dict[object, Name] = field(default_factory=dict)


_ledgers: ContextVar[tuple[Ledger, ...]] = ContextVar("ledgers", default=())


@contextmanager
def tracking() -> Iterator[Ledger]:
    """Within this block, a file that is both an input and an output is refused, whichever is named first."""
    ledger = Ledger()
    token = _ledgers.set((*_ledgers.get(), ledger))
    try:
        yield ledger
    finally:
        _ledgers.reset(token)


def note_inputs(*names: Name) -> tuple[InputFile, ...]:
    """Say that the run reads these files, now or later. Names that are not of files are left out."""
    files = []
    for name in names:
        path = Path(os.path.expanduser(name))
        status = _status(path)
        if status is None:
            continue
        files.append(InputFile(os.fspath(name), path.absolute(), status.st_size, status.st_mtime_ns))
        identity = _identity(path)
        for ledger in _ledgers.get():
            ledger.inputs[files[-1]] = identity
            if identity in ledger.outputs:
                raise overwriting_error(ledger.outputs[identity], name)
    return tuple(files)


def check_output(name: Name, inputs: Iterable[InputFile] = ()) -> Path:
    """Refuse, before the work, a file that cannot be written, that the run reads, or that is one of `inputs`."""
    path = _writable(name)
    if path.exists():
        identity = _identity(path)
        read = [file for file in inputs if file.path.exists() and _identity(file.path) == identity]
        for ledger in _ledgers.get():
            read += [file for file, known in ledger.inputs.items() if known == identity]
            ledger.outputs[identity] = name
        if read:
            raise overwriting_error(name, read[0].name)
    return path


def overwriting_error(output: Name, source: Name) -> OverwriteError:
    which = "it" if os.fspath(output) == os.fspath(source) else f"it, as {source}"
    return OverwriteError(f"Cannot write {output}: this run reads {which}. Choose another name for the output.")


def _status(path: Path) -> os.stat_result | None:
    """That of a regular file, and None for anything else."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _identity(path: Path) -> object:
    """The same under links, hard links and any letter case. Some network drives number every file 0."""
    status = path.stat()
    return status.st_dev, status.st_ino or os.path.normcase(path.resolve())


def _writable(name: Name) -> Path:
    path = Path(os.path.realpath(os.path.expanduser(name)))
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {name}: its folder does not exist.")
    if os.path.lexists(path) and not path.is_file():
        raise InputError(f"Cannot write {name}: it is {'a folder, ' if path.is_dir() else ''}not a regular file.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {name}: its folder is read-only.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {name}: it is read-only.")
    return path


def make_folder(name: Name) -> Path:
    """A folder for outputs, which may exist already."""
    folder = Path(name).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {name}: {_cause(error)}.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write in the folder {name}: it is read-only.")
    return folder


@contextmanager
def replacing(name: Name, *, is_update: bool = False) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of the file `name` once the block has succeeded.

    Only an update, whose stated job is to edit its input, may replace a file that the run reads.
    """
    target = _writable(name) if is_update else check_output(name)
    # In plain view if the process is killed outright, and in a folder so that no *.nc takes it for a result.
    folder = target.with_name(f"neurospec-unfinished-{uuid.uuid4().hex[:8]}")
    scratch = folder / Path(name).name
    try:
        folder.mkdir()
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise WriteError(f"Cannot write {name}: {_cause(error)}.") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _cause(error: OSError) -> str:
    return error.strerror.lower() if error.strerror else str(error)


@contextmanager
def reading(name: str | Path) -> Iterator[None]:
    """Turn whatever a decoder raises on a bad file into an error that names the file."""
    note_inputs(name)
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
    note_inputs(path)
    if not path.exists():
        hint = suggestion(path.name, (entry.name for entry in path.parent.glob("*")))
        raise InputError(f"{path} does not exist.{hint if hint.endswith('?') else ''}")
    if not path.is_file():
        raise InputError(f"{path} is {'a folder, ' if path.is_dir() else ''}not a regular file.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
