"""Import of user modules, with digests of the source code that is actually executed."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from gfnoma_env import InputError, validation

_imported_digests: dict[str, str] = {}
"""The source digest of each user module at the time that this process last imported it."""


def import_location(location: str) -> ModuleType:
    """Import a `.py` file, or a module that may be in the current directory."""
    path = Path(location).expanduser().resolve() if location.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"There is no file {location}.")
    directory = str(path.parent if path else Path.cwd())
    if directory not in sys.path:
        sys.path.insert(0, directory)
    try:
        module = import_current(path.stem if path else location)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot import {location!r}: {type(error).__name__}: {error}") from error
    if path and find_source_file(module.__name__) != path:
        raise InputError(f"Another module is already named {path.stem!r}. Rename {location}.")
    return module


def import_callable(argument: str, location: object) -> tuple[str, Callable[..., object]]:
    """Import `file.py:name` or `module:name`, the value of `argument`.

    Returns:
        The location as `module:name`, and the class or function.
    """
    if not isinstance(location, str) or ":" not in location:
        raise validation.make_value_error(argument, location, "FILE.py:NAME or MODULE:NAME")
    source, _, name = location.rpartition(":")
    module = import_location(source)
    if not callable(value := getattr(module, name, None)):
        raise InputError(f"{source} has no class or function {name!r}.")
    return f"{module.__name__}:{name}", value


def get_location(argument: str, function: Callable[..., object]) -> str:
    """Return `module:name`, or for a script `file.py:name`: a worker has another `__main__`."""
    module, name = inspect.getmodule(function), getattr(function, "__name__", "")
    # After `import_current` re-imports an edited module, the caller still holds the old function.
    namespaces = getattr(module, "__dict__", {}), getattr(function, "__globals__", {})
    if module is None or all(namespace.get(name) is not function for namespace in namespaces):
        expected = "a name, or a function or class at a module's top level"
        raise validation.make_value_error(argument, function, expected)
    script = find_source_file("__main__") if module.__name__ == "__main__" else None
    return f"{script or module.__name__}:{name}"


def import_current(name: str) -> ModuleType:
    """Import a module, and do so again if it or a local dependency was edited since its import."""
    module = _import_module(name)
    digests = compute_module_digests(name)
    if any(_is_outdated(*item) for item in digests.items()):
        for outdated in digests.keys() & sys.modules.keys():
            # Cached bytecode is validated only by the source's size and its mtime in seconds.
            with contextlib.suppress(OSError):
                Path(getattr(sys.modules.pop(outdated), "__cached__", None) or "").unlink()
        module = _import_module(name)
    _imported_digests.update(digests)
    return module


def compute_module_digests(name: str) -> dict[str, str]:
    """Return the source digests of a module and, recursively, of the local modules it imports.

    A module is local if it is in the same source tree, or in the same installed package.
    """
    path = find_source_file(name)
    if path is None:
        return {}
    depth = 0 if path.stem == name else name.count(".") + (path.stem == "__init__")
    root = path.parents[min(depth, len(path.parents) - 1)]
    is_installed = root.name in ("site-packages", "dist-packages")
    sources = [(name, path)]
    for importer, importer_path in sources:  # The list grows during the iteration.
        for imported in _list_imports(importer, importer_path):
            package, stem = imported.partition(".")[0], root.joinpath(*imported.split("."))
            is_library = is_installed and package != name.partition(".")[0]
            if not (is_library or package in ("gfnoma_env", "gfnoma_baselines")):
                candidates = (imported, stem / "__init__.py"), (imported, Path(f"{stem}.py"))
                sources += [
                    item for item in candidates if item[1].is_file() and item not in sources
                ]
    return {module: _hash_source(source_path) for module, source_path in sources}


def verify_module_digests(expected_digests: Mapping[str, str]) -> None:
    """Raise `InputError` if this process has another version of one of the modules."""
    importlib.invalidate_caches()
    for name, expected in expected_digests.items():
        path = find_source_file(name)
        if path and (actual := _hash_source(path)) != expected:
            raise InputError(
                f"The worker's {path} has the digest {actual[:12]}, expected {expected[:12]}: it "
                f"is another version of {name}, or was edited after the job was submitted."
            )


def find_source_file(name: str) -> Path | None:
    """Return the file of the module `name`, or None if it has none or cannot be found."""
    location = None
    if name in sys.modules:
        location = getattr(sys.modules[name], "__file__", None)
    elif not (location := _find_dotted_file(name)):
        with contextlib.suppress(ImportError):
            location = (spec := importlib.util.find_spec(name)) and spec.origin
    return Path(location).resolve() if location and Path(location).is_file() else None


def _find_dotted_file(name: str) -> str | None:
    """Find a file such as `ppo_v1.2.py`, whose name the import system reads as a package path."""
    paths = (Path(directory, f"{name}.py") for directory in sys.path if "." in name)
    return next((str(path) for path in paths if path.is_file()), None)


def _import_module(name: str) -> ModuleType:
    importlib.invalidate_caches()
    if name not in sys.modules and (location := _find_dotted_file(name)):
        spec = importlib.util.spec_from_file_location(name, location)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        module.__package__ = ""
        sys.modules[name] = module
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return importlib.import_module(name)


def _is_outdated(name: str, digest: str) -> bool:
    """Compare the imported module with its file: by digest, or else by its functions' bytecode."""
    module = sys.modules.get(name)
    if module is None or name == "__main__":
        return False
    if name in _imported_digests:
        return _imported_digests[name] != digest
    if type(loader := module.__loader__) is not SourceFileLoader:
        return False
    code = loader.source_to_code(loader.get_data(loader.path), loader.path)
    return any(
        function.__code__ not in code.co_consts
        for function in vars(module).values()
        if inspect.isfunction(function)
        and function.__code__.co_filename == loader.path
        and function.__code__.co_qualname.isidentifier()
    )


def _list_imports(name: str, path: Path) -> Iterator[str]:
    """Yield the absolute name of every module that the file may import, and of its parents."""
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    with contextlib.suppress(SyntaxError, ValueError):  # Importing the file reports these.
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = ""
                if isinstance(node, ast.ImportFrom):
                    base = package.rsplit(".", node.level - 1)[0] if node.level else ""
                    prefix = f"{base}.{node.module or ''}."
                for alias in node.names:
                    parts = [part for part in (prefix + alias.name).split(".") if part]
                    yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def _hash_source(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
