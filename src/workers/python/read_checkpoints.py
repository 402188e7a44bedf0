"""List what is inside checkpoints, for `tpu-run check` and `tpu-run compare`.

    python read_checkpoints.py REQUEST.json

The request is {"checkpoints": [PATH, ...], "values_file": PATH, "all_values": BOOL}.
The answer, on stdout, is {"checkpoints": [{"leaves": {NAME: LEAF}, "unread": [FILE, ...]}, ...]}.
A LEAF has `digest`, `dtype`, `floating`, `count`, `text` for a short string, and the place of its
numbers among the little-endian float64s of the values file: `stored` of them, from `offset` on.
"""

from __future__ import annotations

import json
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import tpu_run
from checkpoint_formats import Whole, is_orbax_item, read_file, read_orbax_item
from checkpoint_tensor import Tensor

SAMPLE_SIZE = 1024
CHUNK_SIZE = 1 << 20
LONGEST_TEXT = 200

# Not training state: times, paths and markers, which differ after a sound resume too.
BOOKKEEPING_FILES = {
    "_CHECKPOINT_METADATA",
    "commit_success.txt",
    "descriptor.pbtxt",
    "training_args.bin",
}
TRAINER_BOOKKEEPING = {"log_history", "total_flos", "best_model_checkpoint", "stateful_callbacks"}


class Describer:
    """Describes leaves, and appends their numbers to the values file."""

    def __init__(self, values: BinaryIO, all_values: bool) -> None:
        self._values = values
        self._all_values = all_values

    def describe(self, leaf: Any) -> dict[str, Any]:
        if isinstance(leaf, Tensor):
            if leaf.numeric and leaf.shape == ():
                digest = tpu_run.value_digest(leaf.item())
            else:
                digest = tpu_run.array_digest(leaf.dtype, leaf.shape, leaf.data)
            read = leaf.numbers if leaf.numeric else None
            return self._entry(digest, leaf.dtype, leaf.floating, leaf.count, read)

        value = leaf.value if isinstance(leaf, Whole) else leaf
        if isinstance(value, bytearray):
            value = bytes(value)
        digest = tpu_run.value_digest(value)
        if not (isinstance(value, (int, float)) or tpu_run.is_number_list(value)):
            entry = self._entry(digest, type(value).__name__, False, 1, None)
            if isinstance(value, str) and len(value) <= LONGEST_TEXT:
                entry["text"] = printable(value)
            return entry
        numbers = value if isinstance(value, list) else [value]
        floating = any(isinstance(number, float) for number in numbers)
        dtype = "float64" if floating else "bool" if isinstance(value, bool) else "int64"
        if any(isinstance(number, int) and number.bit_length() > 1023 for number in numbers):
            return self._entry(digest, "int", False, len(numbers), None)
        return self._entry(digest, dtype, floating, len(numbers), lambda *at: numbers[slice(*at)])

    def _entry(
        self,
        digest: str,
        dtype: str,
        floating: bool,
        count: int,
        read: Callable[[int, int, int], Sequence[float]] | None,
    ) -> dict[str, Any]:
        offset = self._values.tell() // 8
        if read is not None and count:
            stride = 1 if self._all_values and floating else -(-count // SAMPLE_SIZE)
            for start in range(0, count, CHUNK_SIZE * stride):
                numbers = read(start, start + CHUNK_SIZE * stride, stride)
                self._values.write(struct.pack(f"<{len(numbers)}d", *numbers))
        return {
            "digest": digest,
            "dtype": printable(dtype),
            "floating": floating,
            "count": count,
            "offset": offset,
            "stored": self._values.tell() // 8 - offset,
        }


def printable(text: str) -> str:
    """Without lone surrogates, which strict JSON does not allow."""
    return text.encode(errors="backslashreplace").decode()


def named_leaves(node: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield from named_leaves(child, tpu_run.child_name(name, key))
    elif isinstance(node, list) and not tpu_run.is_number_list(node):
        for index, child in enumerate(node):
            yield from named_leaves(child, tpu_run.child_name(name, index))
    else:
        yield name, node


def parts_of(path: Path) -> Iterator[Path]:
    """The files and Orbax items under `path`, without following links."""
    if path.is_dir() and not path.is_symlink() and not is_orbax_item(path):
        for child in sorted(path.iterdir()):
            if child.name not in BOOKKEEPING_FILES:
                yield from parts_of(child)
    else:
        yield path


def read_part(path: Path) -> Any:
    # A link could lead out of a stranger's dossier, and a FIFO would never answer.
    for each in [path, *path.rglob("*")] if path.is_dir() else [path]:
        if each.is_symlink() or not (each.is_dir() or each.is_file()):
            raise ValueError(f"{each} is not a plain file")
    if path.is_dir():
        return read_orbax_item(path)
    tree = read_file(path)
    if path.name == "trainer_state.json":
        return {key: value for key, value in tree.items() if key not in TRAINER_BOOKKEEPING}
    return tree


def read_checkpoint(root: Path, describer: Describer) -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    unread = []
    for part in parts_of(root):
        prefix = "" if part == root else part.relative_to(root).as_posix()
        try:
            found = [
                (name, describer.describe(leaf)) for name, leaf in named_leaves(read_part(part))
            ]
        except Exception as error:  # A damaged or foreign file can fail in any way.
            print(f"cannot read {part}: {type(error).__name__}: {error}", file=sys.stderr)
            unread.append(printable(prefix or root.name))
            continue
        for name, entry in found:
            full_name = printable(":".join(filter(None, (prefix, name))) or "state")
            while full_name in leaves:
                full_name += "~"
            leaves[full_name] = entry
    return {"leaves": leaves, "unread": unread}


def main(arguments: list[str]) -> int:
    if len(arguments) != 1:
        print("usage: read_checkpoints.py REQUEST.json", file=sys.stderr)
        return 2
    request = json.loads(Path(arguments[0]).read_bytes())
    with open(request["values_file"], "wb") as values:
        describer = Describer(values, request["all_values"])
        answers = [read_checkpoint(Path(path), describer) for path in request["checkpoints"]]
    print(json.dumps({"checkpoints": answers}))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
