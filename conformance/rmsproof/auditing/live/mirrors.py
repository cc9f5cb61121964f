"""Tensors shaped like one parameter, as the rows that a kernel reads: live, or copied."""

import math
from typing import Any

import numpy as np
import torch

from rmsproof_spec.formats import FLOAT16, FLOAT32, Array, Format

from ..kernel import TILE, has_compiler
from ..workers import LINE, WORTH_A_THREAD, Task


def stream_of(fmt: Format) -> Format:
    """The format in which a kernel reads this one."""
    return FLOAT32 if fmt == FLOAT16 else fmt


class Mirrors:
    """Rows run in the order of the parameter's memory, which its gradient and state usually share."""

    def __init__(self, parameter: Any, fmt: Format) -> None:
        self.order: tuple[int, ...] = () if parameter.is_contiguous() else parameter.dim_order()
        self.shape, self.size = self._ordered(parameter).shape, parameter.numel()
        self.dtype, self.torch_dtype = stream_of(fmt).dtype, getattr(torch, stream_of(fmt).name)
        self.copies: dict[str, tuple[Any, Array]] = {}  # each as a tensor, and as a row
        self.views: dict[str, tuple[int, Array]] = {}  # of live tensors: each address, and a row
        # As many parts for each thread, unless they would be too small to share; and whole lines.
        threads = min(torch.get_num_threads(), max(1, self.size // WORTH_A_THREAD))
        count = threads * max(1, math.ceil(self.size / threads / (TILE - LINE)))
        starts = [self.size * k // count // LINE * LINE for k in range(count)]
        self.parts = list(map(slice, starts, [*starts[1:], self.size]))

    def release(self) -> None:
        self.copies, self.views = {}, {}

    def _ordered(self, values: Any) -> Any:
        return values.permute(self.order) if self.order else values

    def _readable(self, values: Any) -> bool:
        return bool(values.is_cpu and values.dtype == self.torch_dtype and values.is_contiguous())

    def _space(self, name: str) -> tuple[Any, Array]:
        if name not in self.copies:
            spare = np.empty(self.size * self.dtype.itemsize + LINE, np.uint8)  # in huge pages
            data = spare[-spare.ctypes.data % LINE :][: len(spare) - LINE]
            with torch.inference_mode(False):
                tensor = torch.from_numpy(data).view(self.torch_dtype).view(self.shape)
            self.copies[name] = tensor, data.view(self.dtype)[None]
        return self.copies[name]

    def copied(self, name: str) -> Array:
        return self.copies[name][1]

    def copy(self, name: str, values: Any) -> Array:
        tensor, row = self._space(name)
        tensor.copy_(self._ordered(values) if values.ndim else values)
        return row

    def stream(self, name: str, values: Any) -> list[Task]:
        """Copy past the cache, which spares reading the target: by these tasks, or else at once."""
        ordered = self._ordered(values)
        if self.size < WORTH_A_THREAD or not (has_compiler() and self._readable(ordered)):
            self.copy(name, values)
            return []
        from ..machine.compiler import streaming_copy

        copy = streaming_copy()
        to, source = self._space(name)[1][0], self._row(ordered)[0]

        def task(part: slice) -> Task:
            copy(to[part].ctypes.data, source[part].ctypes.data, to[part].nbytes)
            yield part.stop - part.start

        return list(map(task, self.parts))

    def live(self, name: str, values: Any) -> Array:
        """The same array as last time, for as long as the tensor stays where it is."""
        ordered = self._ordered(values)
        if not self._readable(ordered):
            return self.copy(f"live {name}", values)
        if name not in self.views or self.views[name][0] != values.data_ptr():
            self.views[name] = values.data_ptr(), self._row(ordered)
        return self.views[name][1]

    def _row(self, ordered: Any) -> Array:
        bits = getattr(torch, f"int{8 * self.dtype.itemsize}")  # `numpy` refuses bfloat16
        data: Array = ordered.detach().view(1, self.size).view(bits).numpy()
        return data.view(self.dtype)
