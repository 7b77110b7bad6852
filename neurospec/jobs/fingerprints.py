"""A content hash of everything that a piece of work depends on: values, files, code and versions."""

import hashlib
import os
import pickle
import re
import site
import sys
import sysconfig
import uuid
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from neurospec.files import InputFile
from neurospec.provenance import content_hash
from neurospec.spec import library

# A cluster's modules add their own site-packages to the path.
ADDED = [folder for folder in sys.path if Path(folder).name in ("site-packages", "dist-packages")]
LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), *ADDED)
BACKENDS = "neurospec.backends"
BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__dataclass_fields__", "_abc_impl"}


def fingerprint(*things: Any) -> str:
    """The SHA-256 of the things and the software, which is the same in any process.

    A model counts by its resolved spec and its numbers, and the name of a file with the file's content. Your own
    function counts with its code and all that it mentions. What cannot be pickled never matches.

    >>> fingerprint([0.5, "dn"]) == fingerprint([0.5, "dn"]) != fingerprint([0.6, "dn"])
    True
    """
    digest, contents = hashlib.sha256(), (software(), things)
    try:
        _ByContent(SimpleNamespace(write=digest.update)).dump(contents)
    except Exception:
        return uuid.uuid4().hex
    return digest.hexdigest()


@cache
def software() -> str:
    """Python's and the dependencies' versions, and our own source and specs, which an edit changes."""
    digest = hashlib.sha256(f"{sys.version_info} {metadata.version('neurospec')}".encode())
    backends = metadata.entry_points(group=BACKENDS).names
    for requirement in metadata.requires("neurospec") or ():
        extra = re.search(r"extra == .(\w+)", requirement)
        if not extra or extra[1] in backends:  # the tools of other extras make no numbers
            with suppress(metadata.PackageNotFoundError):
                digest.update(metadata.version(re.split(r"[^\w.-]", requirement)[0]).encode())
    specs = sorted(path for path in library.FOLDER.rglob("*.*") if path.is_file() and path.suffix != ".pyc")
    for path in (*(path for package in _our_packages() for path in _source_files(package)), *specs):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _ByContent(pickle.Pickler):
    """Pickle calls files, functions, classes and modules by their names. This writes what is in them instead."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._hash_of = cache(content_hash)
        self._compiled = cache(lambda path: compile(path.read_bytes(), "", "exec"))

    def persistent_id(self, thing: Any) -> bytes | None:
        """What stands for a thing, whichever copy of it this is."""
        if isinstance(thing, str | os.PathLike):
            content = os.path.isfile(thing) and self._hash_of(os.path.abspath(thing))
            return f"{thing!r} {content}".encode()
        if isinstance(thing, set | frozenset):
            return f"set {sorted(map(fingerprint, thing))}".encode()
        if type(thing) in (np.ndarray, np.memmap) and not thing.dtype.hasobject:
            return f"{thing.dtype} {thing.shape} {hashlib.sha256(thing.ravel().view(np.uint8)).hexdigest()}".encode()
        if isinstance(thing, FunctionType | type | ModuleType):
            home = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
            name = getattr(thing, "__qualname__", "")
            if _is_versioned(home) and "<" not in name:  # a lambda or a closure is more than its name
                version = getattr(sys.modules.get(home.partition(".")[0]), "__version__", "")
                return f"{home} {name} {version}".encode()
        return None

    def reducer_override(self, thing: Any) -> Any:
        contents = self._contents(thing)
        # As the state of an empty object, so that a function which mentions itself comes to an end.
        return NotImplemented if contents is None else (object, (), contents)

    def _contents(self, thing: Any) -> Any:
        if isinstance(thing, InputFile):
            return thing.path
        if hasattr(type(thing), "with_parameters") and hasattr(thing, "graph"):  # its numbers hold its matrices
            return thing.name, thing.spec.to_toml(), thing.parameters
        if isinstance(thing, CodeType):
            modules = [self._module(name) for name in thing.co_names]  # any name may be of an import
            return thing.co_code, thing.co_exceptiontable, thing.co_consts, thing.co_names, modules
        if isinstance(thing, FunctionType):
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            own = thing.__code__, thing.__defaults__, thing.__kwdefaults__, vars(thing), cells
            if _is_versioned(thing.__module__ or ""):
                return own
            names, package = _names(thing.__code__), thing.__globals__.get("__package__")
            variables = [thing.__globals__.get(name, sys.modules.get(f"{package}.{name}")) for name in names]
            return own, variables, package and _source_files(package.partition(".")[0]), _installed()
        if type(thing) is partial:
            return thing.func, thing.args, thing.keywords
        if isinstance(thing, type):
            return thing.__name__, thing.__bases__, {k: v for k, v in vars(thing).items() if k not in BOOKKEEPING}
        if isinstance(thing, ModuleType):
            return {name: value for name, value in vars(thing).items() if not name.startswith("__")}
        if isinstance(thing, property | cached_property):
            return thing.fget if isinstance(thing, property) else thing.func
        if hasattr(thing, "__wrapped__"):  # a static method, or what a decorator such as `cache` made
            return type(thing), vars(thing), thing.__wrapped__
        return None

    def _module(self, name: str) -> Any:
        """A module of the user's own: what it holds if it is loaded, and its source in case it is not."""
        package = name.partition(".")[0]
        if not package.isidentifier() or _is_versioned(package):
            return None
        sources = [self._compiled(path) for path in _source_files(package) if not str(path).startswith(LIBRARIES)]
        return (sys.modules.get(name), sources) if sources or name in sys.modules else None


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *inner]


def _is_versioned(module: str) -> bool:
    """Whether this loaded module is part of Python, of an installed library or of neurospec."""
    package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
    return package in _our_packages() or package in sys.builtin_module_names or file.startswith(LIBRARIES)


def _source_files(package: str) -> list[Path]:
    try:
        found = find_spec(package)
    except ValueError:  # made in memory
        return []
    if found and found.submodule_search_locations:
        return sorted(path for folder in found.submodule_search_locations for path in Path(folder).rglob("*.py"))
    return [Path(found.origin)] if found and found.origin and found.origin.endswith(".py") else []


@cache
def _our_packages() -> list[str]:
    return sorted({"neurospec", *(entry.module.partition(".")[0] for entry in metadata.entry_points(group=BACKENDS))})


@cache
def _installed() -> list[str]:
    """Every library with its version, since the user's code may import any."""
    return sorted(path.name for folder in LIBRARIES for path in Path(folder).glob("*.dist-info"))
