"""Output directories in which only files that this package wrote are replaced or removed."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

from gfnoma_baselines.storage import files
from gfnoma_baselines.storage.locking import lock_directory
from gfnoma_env import InputError

MANIFEST_FILE = ".gfnoma-manifest"


class OutputDirectory:
    """A directory with a manifest of the SHA-256 digest of each file that this package wrote.

    A file is *generated* if its content matches the manifest. Any other file, including a
    generated file that was edited, belongs to the user. File names are relative to `path`, and may
    contain subdirectories. Writing and removing require the `with` block, which creates and locks
    the directory. The queries also work outside it, and create nothing.

    Args:
        path: The directory.
        is_legacy_file: Recognises, by its content, a file from a release that wrote no manifest.
            It receives the path of an existing file that the manifest does not list. An
            `InputError` counts as False.

    Raises:
        InputError: If `path` is a file, or, on entry, if another process holds the lock.
    """

    def __init__(self, path: Path, is_legacy_file: Callable[[Path], bool] | None = None) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, but the output must be a directory.")
        self.path, self._is_legacy_file = path, is_legacy_file
        self._digests = self._read_manifest()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(lock_directory(self.path))
            self._digests = self._read_manifest()
            for name in self._digests:
                files.remove_partial_files(self.path / name)
            stack.callback(self._compact_manifest)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def is_generated(self, name: str | Path) -> bool:
        """Return True if the file `name` exists, and is unchanged since this package wrote it."""
        path, key = self.path / name, Path(name).as_posix()
        if path.is_symlink() or not path.is_file():
            return False
        if key in self._digests:
            return _hash_file(path) in self._digests[key]
        with contextlib.suppress(InputError):
            if self._is_legacy_file and self._is_legacy_file(path):
                self._digests[key] = {_hash_file(path)}
        return key in self._digests

    def list_generated(self, pattern: str) -> list[str]:
        """Return the sorted names of the generated files that match the glob `pattern`."""
        names = (path.relative_to(self.path).as_posix() for path in self.path.glob(pattern))
        return sorted(filter(self.is_generated, names))

    def check_replaceable(self, *names: str | Path) -> None:
        """Raise `InputError` if one of `names` is a user's file. Call this before any work."""
        for name in names:
            if os.path.lexists(self.path / name) and not self.is_generated(name):
                is_listed = Path(name).as_posix() in self._digests
                cause = "modified after gfnoma wrote it" if is_listed else "not written by gfnoma"
                raise InputError(
                    f"{self.path / name} was {cause}, so it is never replaced. Move or delete it, "
                    "or choose another output path."
                )

    def write_bytes(self, name: str | Path, content: bytes) -> None:
        """Write the file `name` atomically. Raise `InputError` if it is a user's file."""
        self.check_replaceable(name)
        key, digest = Path(name).as_posix(), hashlib.sha256(content).hexdigest()
        # Write-ahead entry: after a kill, the manifest lists both the old and the new content.
        self._digests.setdefault(key, set()).add(digest)
        with (self.path / MANIFEST_FILE).open("a", encoding="ascii") as manifest:
            manifest.write(f"\n{json.dumps([key, digest])}")
            manifest.flush()
            os.fsync(manifest.fileno())
        files.write_bytes(self.path / name, content)
        self._digests[key] = {digest}

    def remove_generated(self, *names: str | Path) -> None:
        """Remove those of `names` that are generated files, and subdirectories left empty."""
        for name in filter(self.is_generated, names):
            (self.path / name).unlink()
            with contextlib.suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()

    def _read_manifest(self) -> dict[str, set[str]]:
        digests: dict[str, set[str]] = {}
        path = self.path / MANIFEST_FILE
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            with contextlib.suppress(ValueError, TypeError):  # A kill can truncate a line.
                name, digest = json.loads(line)
                if not (Path(name).is_absolute() or ".." in Path(name).parts):
                    digests.setdefault(name, set()).add(digest)
        return digests

    def _compact_manifest(self) -> None:
        lines = [
            json.dumps([name, digest])
            for name, digests in sorted(self._digests.items())
            for digest in sorted(digests)
            if (self.path / name).exists()
        ]
        with contextlib.suppress(OSError):  # The uncompacted manifest is valid too.
            if lines:
                files.write_bytes(self.path / MANIFEST_FILE, "\n".join(lines).encode())
            else:
                (self.path / MANIFEST_FILE).unlink()


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
