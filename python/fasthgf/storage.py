"""Saved files: safetensors with a JSON description and a format version. Loading runs no code."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1

#: The module of each class that can be saved. The class has `from_saved(description, arrays)`.
KINDS = {
    "Network": "fasthgf.model.network",
    "DeepNetwork": "fasthgf.model.deep_network",
    "FusedPipeline": "fasthgf.model.fused",
}

FilePath = str | os.PathLike[str]
Arrays = dict[str, NDArray[Any]]


def write(path: FilePath, kind: str, description: Any, arrays: Mapping[str, Any]) -> None:
    """Replace the file at `path` in one step, so that a failure leaves the old one."""
    from safetensors.numpy import save

    text = json.dumps(description)
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"fasthgf_format": str(FORMAT_VERSION), "kind": kind, "description": text}
    content = save(dense, metadata | {"checksum": _checksum(text, dense)})
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {str(path)!r}: its folder does not exist.")
    draft = target.with_name(f".fasthgf-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: FilePath, kind: str | None = None) -> tuple[str, Any, Arrays]:
    """The kind, description and arrays of a sound file; if `kind` is given, one of that kind."""
    from safetensors import SafetensorError, safe_open

    source, shown = Path(path).expanduser(), repr(str(path))
    source.open("rb").close()  # The system's own errors name the path.
    try:
        with safe_open(source, "numpy") as file:
            metadata = file.metadata() or {}
            version = metadata.get("fasthgf_format", "")
            if not version.isdecimal():
                raise ValueError(f"{shown} is a safetensors file, but fasthgf did not save it.")
            if int(version) > FORMAT_VERSION:
                raise ValueError(
                    f"{shown} has format version {version}. Upgrade fasthgf to read it."
                )
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, TypeError) as error:
        raise ValueError(
            f"{shown} is cut short, or is not a file that fasthgf saved ({error})."
        ) from None
    found, text = metadata.get("kind"), metadata.get("description", "")
    if metadata.get("checksum") != _checksum(text, arrays) or found not in KINDS:
        raise ValueError(f"{shown} is damaged: its content is not what was saved.")
    if kind not in (None, found):
        raise ValueError(f"{shown} holds a {found}, not a {kind}. Open it with fasthgf.load.")
    with interpreting(path):
        return found, json.loads(text), arrays


@contextmanager
def interpreting(path: FilePath) -> Iterator[None]:
    """Turns whatever goes wrong with the content of a file into a `ValueError` that names it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot load {str(path)!r}: {error}") from error
    except (AttributeError, LookupError, OverflowError, TypeError) as error:
        raise ValueError(f"Cannot load {str(path)!r}: it is damaged ({error!r}).") from error


def load(path: FilePath) -> Any:
    """Open a file that a `save` method wrote, as a new object of the class that wrote it."""
    kind, description, arrays = read(path)
    with interpreting(path):
        return getattr(import_module(KINDS[kind]), kind).from_saved(description, arrays)


#: NumPy works the name out anew each time, and a file may hold thousands of small arrays.
_type_name = cache(str)


def _checksum(text: str, arrays: Arrays) -> str:
    total = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(
            array.data, zlib.crc32(f"{name}{_type_name(array.dtype)}{array.shape}".encode(), total)
        )
    return str(total)
