"""Imports plugins from paths. Each load gets module names of its own, so a failed reload harms nothing."""

import importlib
import importlib.util
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

PREFIX = "replylane_plugin_"


class _FreshLoader(SourceFileLoader):
    """Skips cached bytecode, which cannot tell two saves within one second apart."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _FreshFinder:
    """Does the same for the other modules in a plugin's folder."""

    @staticmethod
    def find_spec(
        fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname.startswith(PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FreshLoader(fullname, spec.loader.path)
        return spec


def import_file(name: str, file: Path, *, is_package: bool) -> ModuleType:
    if is_package and _FreshFinder not in sys.meta_path:
        sys.meta_path.insert(0, _FreshFinder)
    locations = [str(file.parent)] if is_package else None
    loader = _FreshLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(
        name, file, loader=loader, submodule_search_locations=locations
    )
    assert spec is not None
    importlib.invalidate_caches()
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def forget(prefix: str, keep: Collection[str | None] = ()) -> None:
    """Drop the modules whose names start with `prefix`, but for the packages in `keep`."""
    for name in list(sys.modules):
        if name.startswith(prefix) and name.partition(".")[0] not in keep:
            del sys.modules[name]
