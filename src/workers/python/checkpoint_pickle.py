"""Read pickles, and `torch.save` files, without running or importing anything that they name.

Every class or function in the pickle is replaced by a recorder of what would have been done to
it. The records are then read as data.
"""

from __future__ import annotations

import io
import pickle
import zipfile
from collections.abc import Iterable
from typing import Any

from checkpoint_tensor import Tensor, from_numpy_layout, from_strides

_STORAGE_DTYPES = {
    "BoolStorage": "bool",
    "ByteStorage": "uint8",
    "CharStorage": "int8",
    "ShortStorage": "int16",
    "IntStorage": "int32",
    "LongStorage": "int64",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
}
# A pickle can refer to one object many times, and so describe a vast tree in a few bytes.
_MOST_NODES = 5_000_000


class _Call:
    """Stands for the result of calling the global `name`."""

    name = ""
    args: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]

    def __new__(cls, *args: Any, **keywords: Any) -> _Call:
        call = super().__new__(cls)
        call.args, call.state, call.items = args, None, keywords
        return call

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def extend(self, values: Iterable[Any]) -> None:
        for value in values:
            self.items[len(self.items)] = value


class _RecordingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type("Call", (_Call,), {"name": name})

    def persistent_load(self, identity: Any) -> Any:
        return identity


class _Interpreter:
    def __init__(self, archive: zipfile.ZipFile | None, folder: str) -> None:
        self._archive = archive
        self._folder = folder
        self._storages: dict[str, bytes] = {}
        self._nodes_left = _MOST_NODES

    def tree(self, node: Any) -> Any:
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise ValueError("the pickle is too large a tree")
        if isinstance(node, dict):
            return {self._key(key): self.tree(value) for key, value in node.items()}
        if isinstance(node, (list, tuple)):
            return [self.tree(value) for value in node]
        if isinstance(node, (set, frozenset)):
            return sorted((self.tree(value) for value in node), key=repr)
        if isinstance(node, _Call):
            return self._result(node)
        if isinstance(node, type) and issubclass(node, _Call):
            return node.name
        return node

    def _key(self, key: Any) -> str:
        plain = self.tree(key)
        return str(plain.item() if isinstance(plain, Tensor) else plain)

    def _result(self, call: _Call) -> Any:
        name, args = call.name, call.args
        if name in ("_rebuild_tensor_v2", "_rebuild_tensor_v3"):
            (_, storage_class, key, *_), offset, shape, strides = args[:4]
            dtype = args[6].name if name.endswith("v3") else _STORAGE_DTYPES[storage_class.name]
            return from_strides(dtype, shape, strides, offset, self._storage(key))
        if name.startswith(("_rebuild_parameter", "_rebuild_device_tensor")):
            return self.tree(args[0])
        if name == "_reconstruct" and args[0].name == "ndarray":
            return self._array(*call.state[1:])
        if name == "_reconstruct_array":  # JAX wraps the pickle of a NumPy array.
            return self._array(*args[2][1:])
        if name == "_frombuffer":
            return self._array(args[2], args[1], args[3] == "F", args[0])
        if name == "scalar":
            return self._array((), args[0], False, args[1])
        if name == "encode":  # How the oldest protocols spell bytes.
            return args[0].encode("latin-1")
        if name == "bytes" and not args:
            return b""
        if name in ("set", "frozenset"):
            return self.tree(frozenset(args[0]))
        if name in ("OrderedDict", "defaultdict") and call.items:
            return self.tree(call.items)
        return self._object(call)

    def _object(self, call: _Call) -> Any:
        """Any other object is whatever it was made from."""
        parts = {"args": call.args, "state": call.state, "items": call.items}
        given = {label: part for label, part in parts.items() if part not in (None, (), {})}
        return self.tree(next(iter(given.values())) if len(given) == 1 else given)

    def _array(self, shape: Any, dtype: _Call, fortran: bool, data: Any) -> Any:
        data = self.tree(data)
        if isinstance(data, list):  # An array of objects.
            return data
        code = dtype.args[0]
        if not isinstance(code, str):  # bfloat16 and its kin are named by their class.
            if fortran:
                raise ValueError(f"{code.name} arrays in Fortran order are not supported")
            return Tensor(code.name, shape, data)
        return from_numpy_layout(dtype.state[1] + code, shape, fortran, data)

    def _storage(self, key: str) -> bytes:
        if self._archive is None:
            raise ValueError("a torch tensor outside a torch archive")
        if key not in self._storages:
            self._storages[key] = self._archive.read(f"{self._folder}data/{key}")
        return self._storages[key]


def _load(data: bytes | memoryview) -> Any:
    stream = io.BytesIO(data)
    records = _RecordingUnpickler(stream).load()
    if stream.read(1):  # Such as torch's format before 1.6, whose first pickle is only a tag.
        raise ValueError("more follows the pickle")
    return records


def read_pickle(data: bytes | memoryview) -> Any:
    return _Interpreter(None, "").tree(_load(data))


def read_torch_archive(archive: zipfile.ZipFile, pickle_name: str) -> Any:
    folder = pickle_name.removesuffix("data.pkl")
    return _Interpreter(archive, folder).tree(_load(archive.read(pickle_name)))
