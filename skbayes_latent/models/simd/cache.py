"""Where compiled kernels are kept: one file for each kernel, signature and kind of CPU.

numba's own cache does not read a folder that it cannot write, and misses a change to a helper in
another file.
"""

import contextlib
import functools
import os
import re
import sys
import uuid
import zlib
from pathlib import Path

import numba

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from skbayes_latent\.([\w.]+) import (.*)", re.MULTILINE)
_SUFFIX = ".kernel"


@functools.cache
def _fingerprint(path: Path) -> int:
    """Hash a source file and, through their own hashes, those that it imports from the package."""
    source = path.read_text("utf-8")
    files = []
    for module, names in _IMPORT.findall(source):
        place = _PACKAGE.joinpath(*module.split("."))
        files += [place / name for name in names.split(", ")] if place.is_dir() else [place]
    return zlib.crc32(f"{source}{[_fingerprint(f.with_suffix('.py')) for f in files]}".encode())


def prefix(module: str) -> str:
    """Return how the files of a module's kernels start, with its present source and this numba."""
    source = _PACKAGE.joinpath(*module.split(".")).with_suffix(".py")
    return f"{module}-{zlib.crc32(numba.__version__.encode(), _fingerprint(source)):08x}-"


def folders() -> list[Path]:
    """Return the folders to read, of which the first that can be written takes new files."""
    python = f"kernels.{sys.implementation.cache_tag}"
    # Installs that share a folder must not clear each other's files.
    own = Path(f"skbayes_latent-{zlib.crc32(os.fsencode(_PACKAGE.resolve())):08x}", python)
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [chosen / own]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return [_PACKAGE / "__pycache__" / python, *([home / own] if home.is_absolute() else [])]


def read(name: str) -> bytes | None:
    """Return what was written under this name, unless it is absent or damaged."""
    for folder in folders():
        with contextlib.suppress(OSError):
            stored = (folder / f"{name}{_SUFFIX}").read_bytes()
            if stored[:4] == _checksum(stored[4:]):
                return stored[4:]
    return None


def write(name: str, content: bytes) -> None:
    """Keep `content` if any folder can be written, and clear that folder of stale files."""
    for folder in folders():
        draft = folder / f"{name}.{uuid.uuid4().hex[:8]}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(content) + content)
            draft.replace(folder / f"{name}{_SUFFIX}")  # Other processes see all of it or none.
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
        else:
            _clear_stale(folder)
            return


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _clear_stale(folder: Path) -> None:
    for path in folder.glob("*-*"):
        if not _is_current(path.name):
            with contextlib.suppress(OSError):
                path.unlink()


def _is_current(name: str) -> bool:
    try:
        return name.startswith(prefix(name.partition("-")[0]))
    except OSError, ValueError:  # Its module is gone.
        return False
