"""Imports a candidate's file, and keeps its modules and settings apart from those of the other side of a comparison.

Both sides live in one process, and two versions of a kernel tend to use the same names.
"""

from __future__ import annotations

import hashlib
import sys
import types
from importlib import machinery
from pathlib import Path
from typing import Any, ClassVar

from thinmm_forms import FormError
from thinmm_settings import current_settings, restore_settings
from torch._library import custom_ops

_STARTUP_MODULES = frozenset(sys.modules)
_STARTUP_PATH = frozenset(sys.path)
_STARTUP_SETTINGS = current_settings()


class _SourceLoader(machinery.SourceFileLoader):
    """Cached bytecode can miss an edit made within the same second."""

    def get_code(self, fullname: str) -> types.CodeType:  # noqa: ARG002
        return self.source_to_code(self.get_data(self.path), self.path)


def _is_installed(folder: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(folder).parts)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _location(spec: machinery.ModuleSpec | None) -> str | None:
    """A module's file, or the first folder of a namespace package."""
    if spec is None:
        return None
    return spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None)


def _later_imports() -> dict[str, str | None]:
    """The top-level modules that the candidates brought in, with their locations."""
    return {
        name: _location(getattr(module, "__spec__", None))
        for name, module in list(sys.modules.items())
        if "." not in name and name not in _STARTUP_MODULES
    }


class Program:
    """A file with its own modules: those in its folder, and in any that it adds to sys.path."""

    _all: ClassVar[dict[Path, Program]] = {}
    _active: ClassVar[Program | None] = None
    _operators: ClassVar[dict[str, tuple[object, Program]]] = {}

    def __init__(self, file: Path) -> None:
        self._file = file
        self._source = file.read_bytes()
        self._folders = [str(file.parent)]
        self._modules: dict[str, types.ModuleType] = {}
        self._sizes_when_sorted = (0, 0)
        self._settings = _STARTUP_SETTINGS
        self.module = types.ModuleType(f"submission_{len(self._all)}")
        self.module.__file__ = str(file)
        sys.modules[self.module.__name__] = self.module
        sys.path_hooks.insert(0, self._finder_for)
        sys.path_importer_cache.pop(str(file.parent), None)
        self.enter()
        sys.argv[:] = [str(file)]  # It may parse them.
        exec(compile(self._source, file, "exec", dont_inherit=True), vars(self.module))
        if self._all:
            self._require_own_modules()
        self.require_own_operators()

    @classmethod
    def load(cls, file: Path) -> Program:
        """A file that is compared with itself is imported once."""
        if file.resolve() not in cls._all:
            cls._all[file.resolve()] = cls(file)
        return cls._all[file.resolve()]

    def enter(self) -> None:
        """From now on, imports find this program's modules and no other's, and PyTorch has its settings."""
        if Program._active is self:
            return
        if Program._active is not None:
            Program._active._make_way_for(self)
            Program._active._settings = current_settings()
            restore_settings(self._settings)
        Program._active = self
        sys.path[:0] = self._folders
        sys.modules.update(self._modules)

    def sha256(self) -> str:
        """The file's own, or with modules of its own, that of a list of all their hashes."""
        self.enter()
        self._sort_modules(set())
        digest = hashlib.sha256(self._source).hexdigest()
        lines = [
            f"{hashlib.sha256(Path(file).read_bytes()).hexdigest()}  {name}\n"
            for name, module in sorted(self._modules.items())
            if (file := getattr(module, "__file__", None)) and self._owns(file) and Path(file).is_file()
        ]
        return hashlib.sha256("".join([digest, "\n", *lines]).encode()).hexdigest() if lines else digest

    def require_own_operators(self) -> None:
        """PyTorch lets a custom operator replace an earlier one of its name, without a word."""
        for name, library in list(custom_ops.OPDEF_TO_LIB.items()):
            known, owner = self._operators.get(name, (library, self))
            if known is not library and owner is not self:
                raise FormError(
                    f"it defines the operator {name}, and so does {owner._file}; both sides would run the same one, "
                    "so rename one of them"
                )
            self._operators[name] = library, owner

    def _require_own_modules(self) -> None:
        for name in self._shadowed(sys.path):
            raise FormError(f"its module {name} is hidden by the one that the other side imported; rename one of them")

    def _own_folders(self) -> list[str]:
        added = (entry for entry in sys.path if entry not in _STARTUP_PATH and not _is_installed(entry))
        return list(dict.fromkeys([*added, *self._folders])) if Program._active is self else self._folders

    def _owns(self, location: str | None) -> bool:
        """The nearest folder decides, as a virtual environment may lie inside a project."""
        if location is None:
            return False
        own = {Path(folder).resolve() for folder in self._own_folders()}
        known = own | {Path(folder).resolve() for folder in _STARTUP_PATH}
        place = Path(location).parent.resolve()
        return next((folder for folder in (place, *place.parents) if folder in known), None) in own

    def _is_cached(self, location: str | None) -> bool:
        """Triton and load_inline load extensions from their caches, which may lie below a candidate's folder."""
        file = Path(location or "")
        return file.suffix == ".so" and not any(file.parent == Path(folder).absolute() for folder in self._folders)

    def _finder_for(self, folder: str) -> Any:
        if not Path(folder).is_dir() or not self._owns(str(Path(folder, "module.py"))):
            raise ImportError
        return machinery.FileFinder(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_SourceLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    def _shadowed(self, path: list[str]) -> set[str]:
        """The imported modules for which this program has another of its own."""
        found = ((name, now, machinery.PathFinder.find_spec(name, path)) for name, now in _later_imports().items())
        return {name for name, now, spec in found if spec and now and spec.origin != now and self._owns(spec.origin)}

    def _sort_modules(self, contested: set[str]) -> None:
        self._folders = self._own_folders()
        own = contested | {name for name, at in _later_imports().items() if self._owns(at) and not self._is_cached(at)}
        own |= {_top(name) for name in self._modules}
        self._modules = {name: module for name, module in list(sys.modules.items()) if _top(name) in own}

    def _make_way_for(self, other: Program) -> None:
        # On the host the sides take turns inside the timed calls, so this must be quick once imports have ended.
        if self._sizes_when_sorted != (len(sys.modules), len(sys.path)):
            self._sort_modules(other._shadowed(other._folders) | {_top(name) for name in other._modules})
            self._sizes_when_sorted = len(sys.modules), len(sys.path)
        for name in self._modules:
            sys.modules.pop(name, None)
        for folder in self._folders:
            if folder in sys.path:
                sys.path.remove(folder)
