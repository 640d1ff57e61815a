"""Atomic file writes, and the JSON, TOML and CSV formats."""

import csv
import glob
import io
import json
import os
import secrets
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from gfnoma_env import InputError

MAX_TEXT_BYTES = 64 << 20
T = TypeVar("T")


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` atomically, whoever wrote it. Commands use `OutputDirectory` instead."""
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write the file {path}: it is a directory.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def remove_partial_files(path: Path) -> None:
    """Remove the temporary files that a killed `write_bytes(path, ...)` left."""
    for partial_path in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        partial_path.unlink()


def encode_json(document: Any) -> bytes:
    """Encode `document` as indented UTF-8 JSON."""
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def encode_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Encode `rows` as CSV. A missing key is an empty cell, and formula-like text is escaped."""

    def escape_formula(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if columns := list(dict.fromkeys(key for row in rows for key in row)):
        writer.writerow(map(escape_formula, columns))
        writer.writerows([escape_formula(row.get(key)) for key in columns] for row in rows)
    return text.getvalue().encode()


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object. A duplicate key is an error, since its value is ambiguous."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        document: dict[str, Any] = {}
        for key, value in pairs:
            if key in document:
                raise ValueError(f"the key {key!r} occurs twice")
            document[key] = value
        return document

    document = _parse_file(
        path, "JSON", lambda text: json.loads(text, object_pairs_hook=build_object)
    )
    if not isinstance(document, dict):
        raise InputError(f"{path} must contain a JSON object, in curly brackets.")
    return document


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML document."""
    return _parse_file(path, "TOML", tomllib.loads)


def read_csv(path: Path) -> list[dict[str, float]]:
    """Read rows of numbers under a header, separated by `,`, `;` or tabs. Omit empty cells."""

    def parse_rows(text: str) -> list[dict[str, float]]:
        delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        if delimiter == ";" and "." not in text:  # The locale has decimal commas.
            text = text.replace(",", ".")
        lines = (line.strip(" ") for line in text.splitlines())
        header, *rows = filter(any, csv.reader(lines, delimiter=delimiter))
        return [
            {key.strip(): float(cell) for key, cell in zip(header, row, strict=True) if cell}
            for row in rows
        ]

    return _parse_file(path, "CSV", parse_rows)


def _parse_file(path: Path, format_name: str, parse: Callable[[str], T]) -> T:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} exceeds the size limit of {MAX_TEXT_BYTES >> 20} MiB.")
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError, csv.Error) as error:
        raise InputError(f"{path} is not valid {format_name}: {error}") from None
