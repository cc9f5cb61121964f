"""A trace's arrays by name, mapped from an .npz file, a folder of .npy files, or safetensors."""

import io
import math
import mmap
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import IO, Annotated, Any

import msgspec
import numpy as np
from numpy.lib import format as npy

from rmsproof_spec.formats import BFLOAT16, Array

from ..errors import UsageError

MAX_HEADER = 100 * 2**20  # of a safetensors file, as that format has it
MAX_NPY_HEADER = 2**14  # NumPy reads none above 10,000 bytes
_MALFORMED = (ValueError, EOFError, struct.error, zipfile.BadZipFile, zlib.error, TokenError)
_SAFETENSORS: dict[str, Any] = {"BF16": BFLOAT16.dtype, "BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)
}

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Stored(msgspec.Struct):
    dtype: str
    shape: tuple[_Count, ...]
    data_offsets: tuple[_Count, _Count]


def read_trace(path: Path) -> Mapping[str, "Array | NpyFile"]:
    readers = {".npz": _npz, ".safetensors": _safetensors}
    try:
        if path.is_dir():
            return _folder(path)
        with path.open("rb") as file:
            if path.suffix.lower() not in readers:
                raise ValueError("expected an .npz or .safetensors file, or a folder of .npy files")
            return readers[path.suffix.lower()](file)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (*_MALFORMED, RuntimeError) as error:  # the last: encrypted, or nested too deeply
        raise UsageError(f"{path}: {error}") from None


def _pages(file: IO[bytes]) -> mmap.mmap | bytes:
    """The whole file. This keeps a descriptor open for as long as any array is made of it."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.seek(0, 2) else b""


def _array(pages: mmap.mmap | bytes, start: int, end: int, name: str, *layout: Any) -> Array:
    shape, fortran, dtype = layout
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded; save plain arrays")
    if dtype == "V2":  # how NumPy writes bfloat16
        dtype = BFLOAT16.dtype
    size, present = math.prod(shape) * dtype.itemsize, min(end, len(pages)) - start
    if size > present or min(shape, default=0) < 0:
        raise ValueError(f"{name} is truncated: it has {max(present, 0):,} of {size:,} bytes")
    return np.ndarray(shape, dtype, pages, start, order="F" if fortran else "C")


def _npy(pages: mmap.mmap | bytes, start: int, size: int, name: str) -> Array:
    """The array whose `size` bytes of .npy begin at `start`."""
    header = io.BytesIO(pages[start : start + MAX_NPY_HEADER])
    try:
        older = npy.read_magic(header) == (1, 0)
        layout = (npy.read_array_header_1_0 if older else npy.read_array_header_2_0)(header)
    except _MALFORMED:
        raise ValueError(f"{name} is truncated, or is not in NumPy's .npy format") from None
    return _array(pages, start + header.tell(), start + size, name, *layout)


class NpyFile:
    """An array that is mapped only while part of it is in use: a folder may hold more files than a
    process can keep open."""

    def __init__(self, path: Path, name: str, as_row: bool = False) -> None:
        self.path, self.name, self.as_row = path, name, as_row
        values = self._mapped()
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self._mapped()[index])

    def _mapped(self) -> Array:
        with self.path.open("rb") as file:
            pages = _pages(file)
        values = _npy(pages, 0, len(pages), self.name)
        return values[np.newaxis] if self.as_row else values


def _folder(path: Path) -> dict[str, Array | NpyFile]:
    arrays: dict[str, Array | NpyFile] = {}
    for member in sorted(path.rglob("*")):
        if member.suffix.lower() == ".npy" and not member.name.startswith("."):
            name = member.relative_to(path).with_suffix("").as_posix()
            arrays[name] = NpyFile(member, name)
    return arrays


def _npz(file: IO[bytes]) -> dict[str, Array]:
    if not zipfile.is_zipfile(file):
        raise ValueError("this file is truncated, or is not an .npz archive")
    with zipfile.ZipFile(file) as archive:
        members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
        if all(m.compress_type == zipfile.ZIP_STORED for m in members):
            pages = _pages(file)
            # After a header of 30 bytes, whose last four give the lengths of two more fields.
            headers = [m.header_offset + 30 for m in members]
            starts = [end + sum(struct.unpack("<HH", pages[end - 4 : end])) for end in headers]
        else:
            pages, starts = _unpacked(archive, members)
    names = (m.filename.removesuffix(".npy") for m in members)
    places = zip(names, starts, members, strict=True)
    return {name: _npy(pages, start, m.file_size, name) for name, start, m in places}


def _unpacked(
    archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]
) -> tuple[mmap.mmap | bytes, list[int]]:
    """These members in one temporary file, and where each begins."""
    if sum(m.file_size for m in members) > shutil.disk_usage(tempfile.gettempdir()).free:
        raise ValueError(f"this file is too large to unpack in {tempfile.gettempdir()}")
    starts = []
    with tempfile.TemporaryFile() as unpacked:
        for member in members:
            starts.append(unpacked.tell())
            with archive.open(member) as packed:
                shutil.copyfileobj(packed, unpacked)
        unpacked.flush()
        return _pages(unpacked), starts


def _safetensors(file: IO[bytes]) -> dict[str, Array]:
    # The library's own loader copies each tensor whole, and a trace may be larger than memory.
    length = int.from_bytes(file.read(8), "little")
    text = file.read(length) if length <= MAX_HEADER else b""
    if not text or len(text) < length:
        raise ValueError("this file is truncated, or is not in the safetensors format")
    header = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    metadata = msgspec.json.decode(header.pop("__metadata__", b"null"), type=dict[str, Any] | None)
    arrays: dict[str, Array] = {}
    if metadata and "algorithm" in metadata:  # the format has no arrays of text
        arrays["algorithm"] = np.array(str(metadata["algorithm"]))
    pages = _pages(file)
    for name, raw in header.items():
        stored = msgspec.json.decode(raw, type=_Stored)
        if stored.dtype not in _SAFETENSORS or stored.dtype == "F8":
            arrays[name] = np.empty(0, [(stored.dtype, "V1")])  # refused if it is needed
            continue
        start, end = (8 + length + offset for offset in stored.data_offsets)
        dtype = np.dtype(_SAFETENSORS[stored.dtype])
        arrays[name] = _array(pages, start, end, name, stored.shape, False, dtype)
    return arrays
