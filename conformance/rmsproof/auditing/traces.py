"""A trace's arrays by name, mapped from an .npz file, a folder of .npy files, or safetensors."""

import math
import mmap
import shutil
import struct
import tempfile
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Annotated, Any

import msgspec
import numpy as np
from numpy.lib import format as npy

from rmsproof_spec.formats import BFLOAT16, Array

from ..errors import UsageError

MAX_HEADER = 100 * 2**20  # of a safetensors file, as that format has it
_MALFORMED = (ValueError, EOFError, struct.error, zipfile.BadZipFile, zlib.error, TokenError)
_SAFETENSORS: dict[str, Any] = {"BF16": BFLOAT16.dtype, "BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)
}

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Stored(msgspec.Struct):
    dtype: str
    shape: tuple[_Count, ...]
    data_offsets: tuple[_Count, _Count]


def read_trace(path: Path) -> dict[str, Array]:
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


def _mapped(file: IO[bytes], start: int, end: int, name: str, *layout: Any) -> Array:
    shape, fortran, dtype = layout
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded; save plain arrays")
    if dtype == "V2":  # how NumPy writes bfloat16
        dtype = BFLOAT16.dtype
    size, present = math.prod(shape) * dtype.itemsize, min(end, file.seek(0, 2)) - start
    if size > present or min(shape, default=0) < 0:
        raise ValueError(f"{name} is truncated: it has {max(present, 0):,} of {size:,} bytes")
    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.ndarray(shape, dtype, pages, start, order="F" if fortran else "C")


def _npy(file: IO[bytes], size: int, name: str) -> Array:
    """The array whose `size` bytes begin at the file's position."""
    end = file.tell() + size
    try:
        older = npy.read_magic(file) == (1, 0)
        layout = (npy.read_array_header_1_0 if older else npy.read_array_header_2_0)(file)
    except _MALFORMED:
        raise ValueError(f"{name} is truncated, or is not in NumPy's .npy format") from None
    return _mapped(file, file.tell(), end, name, *layout)


def _folder(path: Path) -> dict[str, Array]:
    arrays = {}
    for member in sorted(path.rglob("*")):
        name = member.relative_to(path).with_suffix("").as_posix()
        if member.suffix.lower() == ".npy" and not member.name.startswith("."):
            with member.open("rb") as file:
                arrays[name] = _npy(file, member.stat().st_size, name)
    return arrays


def _npz(file: IO[bytes]) -> dict[str, Array]:
    if not zipfile.is_zipfile(file):
        raise ValueError("this file is truncated, or is not an .npz archive")
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if name == member.filename:
                continue
            if member.compress_type == zipfile.ZIP_STORED:
                file.seek(member.header_offset + 26)  # the lengths of what precedes the data
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
                arrays[name] = _npy(file, member.file_size, name)
                continue
            if member.file_size > shutil.disk_usage(tempfile.gettempdir()).free:
                raise ValueError(f"{name} is too large to unpack in {tempfile.gettempdir()}")
            with tempfile.TemporaryFile() as unpacked, archive.open(member) as packed:
                shutil.copyfileobj(packed, unpacked)
                unpacked.seek(0)
                arrays[name] = _npy(unpacked, member.file_size, name)
    return arrays


def _safetensors(file: IO[bytes]) -> dict[str, Array]:
    # The library's own loader copies each tensor whole, and a trace may be larger than memory.
    length = int.from_bytes(file.read(8), "little")
    text = file.read(length) if length <= MAX_HEADER else b""
    if not text or len(text) < length:
        raise ValueError("this file is truncated, or is not in the safetensors format")
    header = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    header.pop("__metadata__", None)
    arrays = {}
    for name, raw in header.items():
        stored = msgspec.json.decode(raw, type=_Stored)
        if stored.dtype not in _SAFETENSORS or stored.dtype == "F8":
            raise ValueError(f"{name} has the type {stored.dtype}, which cannot be audited")
        start, end = (8 + length + offset for offset in stored.data_offsets)
        dtype = np.dtype(_SAFETENSORS[stored.dtype])
        arrays[name] = _mapped(file, start, end, name, stored.shape, False, dtype)
    return arrays
