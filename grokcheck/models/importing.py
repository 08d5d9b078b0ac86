"""Imports a user's code for the length of a call, and leaves the process's modules as they were.

The import path, the modules and the working directory belong to the whole process, so one thread at a time
may change them. Blocks nest.
"""

import contextlib
import functools
import importlib
import importlib.util
import os
import pkgutil
import sys
import sysconfig
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from grokcheck.errors import InputError
from grokcheck.models.keeping import kept_state

_TURN = threading.RLock()
_NEVER_HIDDEN = ("grokcheck", "__main__")


def working_directory() -> Path:
    """The caller's own, even while another thread runs a project's code."""
    with _TURN:
        return Path.cwd()


@contextlib.contextmanager
def at_home(folder: Path) -> Iterator[None]:
    """For running a project's code, which may open files relative to the project."""
    with _TURN, contextlib.chdir(folder):
        yield


@contextlib.contextmanager
def imported(name: str | None) -> Iterator[object]:
    """The object that `pkg.mod:name` or `path/to/file.py:name` names, looked for from the working directory.

    Use it within the block, where the imports that its functions make find its neighbours, and the seeds and
    torch settings that it chooses hold. None gives None.
    """
    if name is None:
        yield None
        return
    place, _, attribute = name.rpartition(":")
    with _TURN, contextlib.ExitStack() as undo:
        undo.enter_context(contextlib.chdir(Path.cwd()))  # in case the code moves
        undo.enter_context(kept_state())
        try:
            if place.endswith(".py"):
                undo.enter_context(_looking_in(Path.cwd()))
                found = functools.reduce(getattr, attribute.split("."), _from_file(Path(place).absolute(), undo))
            else:
                undo.enter_context(_looking_in(Path.cwd(), _top(place or name)))
                found = pkgutil.resolve_name(name)
        except (Exception, SystemExit) as error:
            forms = "pkg.mod:name or path/to/file.py:name"
            raise InputError(f"cannot import {name!r} as {forms}: {type(error).__name__}: {error}") from error
        yield found


def _from_file(file: Path, undo: contextlib.ExitStack) -> ModuleType:
    """Its folder is searched first, as a script's is. Within a package, relative imports work too."""
    if not file.is_file():
        raise FileNotFoundError(f"{file}: no such file")
    file = file.parent.resolve() / file.name
    root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
    if root != file.parent:
        parts = file.relative_to(root).with_suffix("").parts
        undo.enter_context(_looking_in(file.parent))
        undo.enter_context(_looking_in(root, parts[0]))
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = file.stem.replace(".", "_")
    undo.enter_context(_looking_in(root, name))
    if name in sys.modules and _places(sys.modules[name]) == [file.resolve()]:
        return sys.modules[name]
    name = f"_{name}_" if name in sys.modules else name
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    undo.callback(sys.modules.pop, name, None)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def _looking_in(folder: Path, wanted: str | None = None) -> Iterator[None]:
    """The folder's modules come before others of their names, and are forgotten afterwards."""
    path, bytecode = list(sys.path), sys.dont_write_bytecode
    shadowed = _shadowed(folder, wanted)
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if _top(name) in shadowed}
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # a cache would hide an edit made within the same second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        folders = [folder, *(Path(entry).resolve() for entry in sys.path if entry not in path)]
        new = {name: module for name, module in sys.modules.copy().items() if _top(name) not in before}
        own = {_top(name) for name, module in new.items() if _is_users(module, folders)} | shadowed
        for name in new:
            if _top(name) in own:
                sys.modules.pop(name, None)
        sys.modules.update(hidden)
        sys.path[:], sys.dont_write_bytecode = path, bytecode


def _shadowed(folder: Path, wanted: str | None) -> set[str]:
    """The imported packages for which the folder has other code. A library counts only if it is the one wanted."""
    offered = {name.removesuffix(".py") for name in os.listdir(folder)}.difference(_NEVER_HIDDEN)
    found = set()
    for name, module in sys.modules.copy().items():
        if _top(name) in offered:
            stem = folder.joinpath(*name.split("."))
            here = [file.resolve() for file in (stem / "__init__.py", stem.with_suffix(".py")) if file.is_file()]
            places = _places(module)
            if here and here[0] not in places and (_top(name) == wanted or not all(map(_is_installed, places))):
                found.add(_top(name))
    return found


def _top(name: str) -> str:
    return name.partition(".")[0]


def _places(module: object) -> list[Path]:
    """Its file, or the folders of a package without one."""
    names = vars(module) if isinstance(module, ModuleType) else {}  # a lazy module may act on getattr
    places = [names["__file__"]] if names.get("__file__") else names.get("__path__", ())
    return [Path(place).resolve() for place in places if os.path.exists(place)]


def _is_installed(place: Path) -> bool:
    in_python = place.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    return in_python or not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


def _is_users(module: object, folders: list[Path]) -> bool:
    """Only a package's top is asked, since a library's import can bring a thousand modules."""
    if not isinstance(module, ModuleType) or "." in vars(module).get("__name__", "."):
        return False
    return any(place.is_relative_to(x) and not _is_installed(place) for place in _places(module) for x in folders)
