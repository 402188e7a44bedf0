"""Read one file, or one Orbax item, as a tree of dicts, lists, plain values and Tensors."""

from __future__ import annotations

import ast
import json
import mmap
import zipfile
from pathlib import Path
from typing import Any

import tpu_run
from checkpoint_pickle import read_pickle, read_torch_archive
from checkpoint_tensor import Tensor, from_numpy_layout

_DTYPE_OF_CODE = {code: dtype for dtype, code in tpu_run.SAFETENSORS_DTYPES.items()}
_NPY_MAGIC = b"\x93NUMPY"


class Whole:
    """JSON values that count as one leaf, such as the state of a random generator."""

    def __init__(self, value: Any) -> None:
        self.value = value


def read_file(path: Path) -> Any:
    """The content decides the format, since scripts name their files as they please."""
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        head = bytes(data[:9])
        if head[8:] == b"{" and int.from_bytes(head[:8], "little") <= len(data):
            header, start = tpu_run.read_safetensors_header(file)
            return _read_safetensors(header, data[start:])
    if head.startswith(b"PK"):
        return _read_zip(path)
    if head.startswith(_NPY_MAGIC):
        return _read_npy(data)
    if data[0] == 0x80 and len(data) > 1:
        return read_pickle(data)
    if 0x81 <= data[0] <= 0x8F or data[0] in (0xDE, 0xDF):  # How a map starts in msgpack.
        return _read_flax_msgpack(data)
    return json.loads(bytes(data))


def _read_safetensors(header: dict[str, Any], data: memoryview) -> dict[str, Any]:
    def content(name: str) -> memoryview:
        begin, end = header[name]["data_offsets"]
        if not 0 <= begin <= end <= len(data):
            raise ValueError(f"the file is cut short, inside {name}")
        return data[begin:end]

    metadata = header.pop("__metadata__", None) or {}
    if "tpu_run" not in metadata:
        return {
            name: Tensor(_DTYPE_OF_CODE.get(it["dtype"], it["dtype"]), it["shape"], content(name))
            for name, it in header.items()
        }

    # The global generators lie outside the structure, and stay out: most were never seeded.
    leaves: dict[str, Any] = {}
    unvisited = [json.loads(metadata["tpu_run"])["structure"]]
    while unvisited:
        node = unvisited.pop()
        if node["kind"] == "array":
            leaves[node["name"]] = Tensor(node["dtype"], node["shape"], content(node["name"]))
        elif node["kind"] == "state_dict":
            unvisited.append(node["state"])
        elif "items" in node:
            unvisited.extend(child for _, child in reversed(node["items"]))
        else:
            leaves[node["name"]] = Whole(node["value"])
    return leaves


def _read_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        for name in names:
            if name.endswith("/data.pkl") and name.count("/") == 1:
                return read_torch_archive(archive, name)
        return {
            name.removesuffix(".npy"): _read_npy(memoryview(archive.read(name))) for name in names
        }


def _read_npy(data: memoryview) -> Any:
    if data[:6] != _NPY_MAGIC:
        raise ValueError("not a NumPy array")
    start = 10 if data[6] == 1 else 12
    end = start + int.from_bytes(data[8:start], "little")
    header = ast.literal_eval(bytes(data[start:end]).decode())
    if header["descr"] == "|O":
        objects = read_pickle(data[end:])
        return objects[0] if header["shape"] == () else objects
    return from_numpy_layout(header["descr"], header["shape"], header["fortran_order"], data[end:])


def _read_flax_msgpack(data: memoryview) -> Any:
    import msgpack  # Flax, which wrote the file, requires it.

    def extension(code: int, payload: bytes) -> Any:
        if code == 2:  # A complex number, as its two parts.
            return msgpack.unpackb(payload)
        shape, dtype, content = msgpack.unpackb(payload)
        return Tensor(dtype, shape, content)

    return msgpack.unpackb(data, ext_hook=extension, strict_map_key=False)


def is_orbax_item(folder: Path) -> bool:
    return (folder / "_METADATA").is_file()


def read_orbax_item(folder: Path) -> dict[str, Any]:
    """Through TensorStore alone: Orbax takes seconds to import, and wants the saved devices."""
    import tensorstore

    metadata = json.loads((folder / "_METADATA").read_bytes())
    location: dict[str, Any] = {"driver": "file", "path": f"{folder.absolute()}/"}
    if (folder / "manifest.ocdbt").exists():
        location = {"driver": "ocdbt", "base": location}
    store = tensorstore.KvStore.open(location).result()
    driver = "zarr3" if metadata.get("use_zarr3") else "zarr"
    strings = folder / "_strings.json"
    leaves: dict[str, Any] = json.loads(strings.read_bytes()) if strings.exists() else {}
    for entry in metadata["tree_metadata"].values():
        name = ".".join(str(part["key"]) for part in entry["key_metadata"])
        if entry["value_metadata"]["skip_deserialize"] or name in leaves:
            continue
        if name.startswith("/") or ".." in name.split("/"):
            raise ValueError(f"the array {name} lies outside the checkpoint")
        spec = {"driver": driver, "kvstore": (store / f"{name}/").spec()}
        array = tensorstore.open(spec, open=True, read=True).result().read().result()
        leaves[name] = Tensor(array.dtype.name, array.shape, array.tobytes())
    return leaves
