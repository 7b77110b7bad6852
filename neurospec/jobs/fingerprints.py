"""A digest of everything that a piece of work depends on: values, files, code and versions."""

import copyreg
import dis
import hashlib
import os
import re
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from neurospec.spec import library

LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
BACKENDS = "neurospec.backends"
NUMBERS = (type(None), bool, int, float, complex)
BOOKKEEPING = ("__dict__", "__weakref__", "__slotnames__", "__dataclass_fields__", "_abc_impl")


def fingerprint(*things: Any) -> str:
    """The same in any process for the same things, and different if any of them, or the software, differs.

    A model counts by its resolved spec and its numbers. A path, or text that names a file, counts with the file's
    content. Your own function counts with its code and the variables that it uses. An object that cannot be
    pickled never matches.

    >>> fingerprint([0.5, "dn"]) == fingerprint([0.5, "dn"]) != fingerprint([0.6, "dn"])
    True
    """
    return _Reader().digest((software(), things)).hex()


@cache
def software() -> str:
    """Python's and the dependencies' versions, and our own source, which an edit changes under one version."""
    digest = hashlib.sha256(f"{sys.version_info} {metadata.version('neurospec')}".encode())
    backends = metadata.entry_points(group=BACKENDS).names
    for requirement in metadata.requires("neurospec") or ():
        extra = re.search(r"extra == .(\w+)", requirement)
        if not extra or extra[1] in backends:  # the tools of other extras make no numbers
            with suppress(metadata.PackageNotFoundError):
                digest.update(metadata.version(re.split(r"[^\w.-]", requirement)[0]).encode())
    for package in sorted(_own_packages()):
        found = find_spec(package)
        for folder in (found and found.submodule_search_locations) or ():
            for path in sorted(Path(folder).rglob("*.py")):
                digest.update(path.read_bytes())
    for path in sorted(library.FOLDER.rglob("*.*")):  # work may load a shipped spec by name
        if path.is_file() and path.suffix != ".pyc":
            digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def _own_packages() -> set[str]:
    backends = metadata.entry_points(group=BACKENDS)
    return {"neurospec", *(entry.module.partition(".")[0] for entry in backends)}


class _Reader:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, bytes]] = {}  # the object is held, so that its id is not used again
        self._files: dict[str, bytes] = {}

    def digest(self, thing: Any) -> bytes:
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, b"within itself"
            digest = hashlib.sha256(type(thing).__qualname__.encode())
            if type(thing) in NUMBERS:
                digest.update(repr(thing).encode())
            elif isinstance(thing, bytes | bytearray | memoryview):
                digest.update(thing)
            else:
                for part in self._parts(thing):
                    digest.update(self.digest(part))
            self._seen[id(thing)] = thing, digest.digest()
        return self._seen[id(thing)][1]

    def _parts(self, thing: Any) -> Any:
        if isinstance(thing, str | os.PathLike):
            return os.fsencode(thing), self._content(os.fspath(thing), isinstance(thing, os.PathLike))
        if type(thing) in (list, tuple):
            return thing
        if type(thing) is dict:
            return thing.items()
        if isinstance(thing, set | frozenset):
            return sorted(map(self.digest, thing))
        if type(thing) in (np.ndarray, np.memmap) and not thing.dtype.hasobject:
            return str(thing.dtype).encode(), thing.shape, hashlib.sha256(thing.ravel().view(np.uint8)).digest()
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_exceptiontable, repr(_names(thing)).encode()
        if isinstance(thing, FunctionType | type | ModuleType):
            return self._definition(thing)
        if isinstance(thing, staticmethod | classmethod | property | cached_property):
            return [getattr(thing, name, None) for name in ("__func__", "fget", "func")]
        if type(thing) is partial:
            return thing.func, thing.args, thing.keywords
        if hasattr(type(thing), "with_parameters"):  # a model: the numbers hold what its matrices' files did
            return thing.name.encode(), thing.spec.to_toml(), thing.parameters
        return self._state(thing)

    def _content(self, path: str, may_be_folder: bool) -> Any:
        if may_be_folder and os.path.isdir(path):
            return sorted(entry for entry in Path(path).rglob("*") if entry.is_file())
        if path not in self._files and os.path.isfile(path):
            with open(path, "rb") as file:
                self._files[path] = hashlib.file_digest(file, "sha256").digest()
        return self._files.get(path)

    def _definition(self, thing: FunctionType | type | ModuleType) -> Iterator[Any]:
        home = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
        package, source = home.partition(".")[0], getattr(sys.modules.get(home), "__file__", None)
        is_library = home in sys.builtin_module_names or (source or "").startswith(LIBRARIES)
        version = getattr(sys.modules.get(package), "__version__", "")
        yield f"{home} {getattr(thing, '__qualname__', '')} {version}".encode()
        is_versioned = is_library or package in _own_packages()
        if isinstance(thing, FunctionType) and (not is_versioned or "<" in thing.__qualname__):
            yield thing.__code__, thing.__defaults__, thing.__kwdefaults__, vars(thing)
            for cell in thing.__closure__ or ():
                with suppress(ValueError):  # not yet assigned
                    yield cell.cell_contents
            if not is_versioned:
                yield from (thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__)
                yield from _imported(thing.__code__)
        elif not is_versioned:
            yield getattr(thing, "__bases__", ())
            is_module = isinstance(thing, ModuleType)
            hidden = [name for name in vars(thing) if name in BOOKKEEPING or (is_module and name.startswith("__"))]
            yield {name: value for name, value in vars(thing).items() if name not in hidden}

    def _state(self, thing: Any) -> Iterator[Any]:
        """What pickling would keep, less what the object has only worked out and cached."""
        if isinstance(thing, Mapping) and type(thing).__module__ == "builtins":
            yield dict(thing)
            return
        try:
            reduced = copyreg.dispatch_table.get(type(thing), lambda it: it.__reduce_ex__(4))(thing)
        except Exception:
            yield uuid.uuid4().bytes
            return
        yield type(thing), getattr(thing, "__module__", None), getattr(thing, "__wrapped__", None)
        for part in [reduced] if isinstance(reduced, str) else reduced:
            if type(part) is dict:
                part = {k: v for k, v in part.items() if not isinstance(getattr(type(thing), k, 0), cached_property)}
            yield list(part) if isinstance(part, Iterator) else part


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *inner]


def _imported(code: CodeType) -> Iterator[ModuleType]:
    """The modules that a function imports only when it is called."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                yield import_module(instruction.argval)
        elif isinstance(instruction.argval, CodeType):
            yield from _imported(instruction.argval)
