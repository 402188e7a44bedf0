"""An array as plain bytes, so that reading a checkpoint waits for no framework to import."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Sequence
from typing import Any

# The `struct` code of one number. A bfloat16 is the upper half of a float32.
_CODES = {
    "bool": "?",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "float16": "e",
    "bfloat16": "f",
    "float32": "f",
    "float64": "d",
    "complex64": "f",
    "complex128": "d",
}
_WORD_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
# A stride of 0 lets a tiny file describe a vast array.
_MOST_REPEATED_ELEMENTS = 1 << 24


def item_size(dtype: str) -> int:
    if dtype.startswith("float8"):
        return 1
    if dtype == "bfloat16":
        return 2
    return struct.calcsize("<" + _CODES[dtype]) * (2 if dtype.startswith("complex") else 1)


class Tensor:
    """Little-endian elements in C order. Those of an exotic dtype have no `numbers`."""

    def __init__(self, dtype: str, shape: Sequence[int], data: Any) -> None:
        self.dtype = dtype
        self.shape = tuple(int(side) for side in shape)
        self.data = memoryview(data)
        self.count = math.prod(self.shape)
        self.numeric = dtype in _CODES
        self.floating = self.numeric and _CODES[dtype] in "efd"
        if self.numeric and self.count * item_size(dtype) != len(self.data):
            raise ValueError(f"{len(self.data)} bytes do not make a {dtype} array of {self.shape}")
        if dtype.startswith("complex"):
            self.count *= 2  # The real and imaginary parts compare as numbers of their own.

    def numbers(self, start: int, stop: int, stride: int = 1) -> tuple[Any, ...]:
        size = len(self.data) // self.count
        words = self.data.cast(_WORD_CODES[size])  # type: ignore[call-overload]
        chosen = words[start:stop:stride]
        raw = chosen.tobytes()
        if self.dtype == "bfloat16":
            widened = bytearray(2 * len(raw))
            widened[2::4], widened[3::4] = raw[0::2], raw[1::2]
            raw = widened
        return struct.unpack(f"<{len(chosen)}{_CODES[self.dtype]}", raw)

    def item(self) -> Any:
        """The Python number in an array without dimensions."""
        numbers = self.numbers(0, self.count)
        return complex(*numbers) if self.dtype.startswith("complex") else numbers[0]


def from_strides(
    dtype: str, shape: Sequence[int], strides: Sequence[int], offset: int, storage: Any
) -> Tensor:
    """Gather a view, whose strides and offset count elements of `storage`."""
    size, count = item_size(dtype), math.prod(shape)
    data = memoryview(storage)[offset * size :]
    axes = [(side, stride) for side, stride in zip(shape, strides) if side > 1]
    sides = [side for side, _ in axes]
    if count == 0 or all(stride == math.prod(sides[i + 1 :]) for i, (_, stride) in enumerate(axes)):
        return Tensor(dtype, shape, data[: count * size])
    if count > max(len(data) // size, _MOST_REPEATED_ELEMENTS):
        raise ValueError(f"a view of shape {shape} is far larger than its storage")

    # Row by row, each byte of the element as one strided slice.
    length, step = axes.pop()
    gathered, row_bytes = bytearray(count * size), length * size
    starts = itertools.product(*([i * stride for i in range(side)] for side, stride in axes))
    for row, parts in enumerate(starts):
        begin = sum(parts) * size
        for byte in range(size):
            if step:
                lane = data[begin + byte :: step * size][:length].tobytes()
            else:
                lane = bytes([data[begin + byte]]) * length
            gathered[row * row_bytes + byte : (row + 1) * row_bytes : size] = lane
    return Tensor(dtype, shape, gathered)


def from_numpy_layout(descriptor: str, shape: Sequence[int], fortran: bool, data: Any) -> Tensor:
    """`descriptor` is NumPy's short form of a dtype, such as `<f4`."""
    order, kind, width = descriptor[0], descriptor[1], descriptor[2:]
    if order == ">" or kind == "O":
        raise ValueError(f"arrays of {descriptor} are not supported")
    family = {"f": "float", "i": "int", "u": "uint", "c": "complex"}.get(kind)
    dtype = "bool" if kind == "b" else f"{family}{int(width) * 8}" if family else descriptor
    if not fortran:
        return Tensor(dtype, shape, data)
    strides = [math.prod(shape[:axis]) for axis in range(len(shape))]
    return from_strides(dtype, shape, strides, 0, data)
