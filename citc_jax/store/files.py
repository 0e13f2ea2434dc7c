"""Files that are written whole or not at all, and archives that are read without unpickling."""

import contextlib
import hashlib
import itertools
import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from citc_jax.errors import UserError, first_line

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with draft.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def set_aside(path: Path) -> None:
    """Renames the file, if there is one, to a name that is free."""
    names = (path.with_name(f"{path.name}.damaged{number or ''}") for number in itertools.count())
    if path.exists():
        path.rename(next(name for name in names if not name.exists()))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with open_arrays(path) as archive:
        return {name: np.asarray(archive[name]) for name in archive}


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            yield archive
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(f"{path} is not a readable .npz file: {first_line(error)}") from error


def digest(arrays: Iterable[Any]) -> str:
    """The SHA-256 of the arrays' bytes."""
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()


def weights_id(weights_digest: str) -> str:
    """As tables hold it. The letter keeps a spreadsheet from reading it as a number."""
    return f"w{weights_digest[:11]}"
