"""Reading other frameworks' checkpoints, as they themselves wrote them."""

import collections
import json
import os
import pickle
import sys

import numpy as np
import pytest

from script_runner import TORCH, differing, digests, read_checkpoints, run

Moments = collections.namedtuple("Moments", "count mu")
MATRIX = np.arange(6, dtype="float32").reshape(2, 3)


def values(answer):
    assert answer["unread"] == []
    return {name: leaf["values"] for name, leaf in answer["leaves"].items()}


def test_numpy_files_in_a_folder_are_named_by_their_path(tmp_path):
    folder = tmp_path / "step-4"
    (folder / "sub").mkdir(parents=True)
    np.savez_compressed(
        folder / "a.npz", w=MATRIX, n=3, extra={"rate": 0.5}, half=np.float16([1.5])
    )
    np.save(folder / "sub" / "b.npy", np.asfortranarray(MATRIX))
    whole, single = read_checkpoints(tmp_path, folder, folder / "a.npz")
    assert values(whole) == {
        "a.npz:w": [0, 1, 2, 3, 4, 5],
        "a.npz:n": [3],
        "a.npz:extra.rate": [0.5],
        "a.npz:half": [1.5],
        "sub/b.npy": [0, 1, 2, 3, 4, 5],
    }
    assert digests(whole)["sub/b.npy"] == digests(single)["w"]
    kinds = {name: (leaf["dtype"], leaf["floating"]) for name, leaf in single["leaves"].items()}
    assert (kinds["w"], kinds["n"]) == (("float32", True), ("int64", False))


@pytest.mark.parametrize("all_values", [False, True])
def test_large_arrays_are_sampled_unless_all_floats_are_asked_for(tmp_path, all_values):
    count = 1_100_000
    np.savez(tmp_path / "a.npz", floats=np.arange(count, dtype="f4"), integers=np.arange(count))
    (answer,) = read_checkpoints(tmp_path, tmp_path / "a.npz", all_values=all_values)
    sample = list(range(0, count, 1075))
    assert len(sample) == 1024
    assert values(answer) == {
        "floats": list(range(count)) if all_values else sample,
        "integers": sample,
    }
    assert answer["leaves"]["integers"]["count"] == count


def test_json_needs_no_package_and_loses_the_trainers_bookkeeping(tmp_path):
    state = {"global_step": 4, "log_history": [{"loss": 1}], "tag": "best", "seed": 2**2000}
    (tmp_path / "trainer_state.json").write_text(json.dumps(state))
    bare = [sys.executable, "-S"]
    (answer,) = read_checkpoints(tmp_path, tmp_path / "trainer_state.json", python=bare)
    assert values(answer) == {"global_step": [4], "tag": [], "seed": []}
    assert answer["leaves"]["tag"]["text"] == "best"


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickles_of_arrays_objects_and_generators(tmp_path, protocol):
    rng = np.random.default_rng(1)
    for name in ("before", "after"):
        state = {"w": MATRIX.T, "opt": Moments(np.int32(2), collections.OrderedDict(w=MATRIX))}
        (tmp_path / name).write_bytes(pickle.dumps({**state, "rng": rng}, protocol))
        rng.random()
    before, after = read_checkpoints(tmp_path, tmp_path / "before", tmp_path / "after")
    assert values(before)["w"] == [0, 3, 1, 4, 2, 5]
    assert (values(before)["opt.0"], values(before)["opt.1.w"]) == ([2], [0, 1, 2, 3, 4, 5])
    (changed,) = differing(digests(before), digests(after))
    assert changed.startswith("rng.")


def test_code_in_a_pickle_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "state.pkl").write_bytes(pickle.dumps({"payload": Payload(), "step": 4}))
    (answer,) = read_checkpoints(tmp_path, tmp_path / "state.pkl")
    assert values(answer)["step"] == [4]
    assert not (tmp_path / "made").exists()


def test_what_cannot_be_read_is_listed_and_the_rest_still_is(tmp_path):
    folder = tmp_path / "step-4"
    folder.mkdir()
    np.save(folder / "good.npy", MATRIX)
    cycle = []
    cycle.append(cycle)
    bad = {
        "cycle.pkl": pickle.dumps(cycle),
        "empty": b"",
        "notes.txt": b"hello",
        "torn.npy": (folder / "good.npy").read_bytes()[:-1],
        "two.pkl": pickle.dumps(1) + pickle.dumps(2),
    }
    for name, content in bad.items():
        (folder / name).write_bytes(content)
    os.mkfifo(folder / "fifo")
    (folder / "link").symlink_to(folder / "good.npy")
    answer, missing = read_checkpoints(tmp_path, folder, tmp_path / "missing")
    assert list(answer["leaves"]) == ["good.npy"]
    assert answer["unread"] == sorted([*bad, "fifo", "link"])
    assert missing == {"leaves": {}, "unread": ["missing"]}


def test_orbax_flax_and_pickled_jax_agree_on_one_state(tmp_path):
    script = """
        import pickle, flax.serialization, jax, jax.numpy as jnp, orbax.checkpoint as ocp
        state = {"params": {"w": jnp.array([[1.5, -2]], jnp.bfloat16)}, "step": 3}
        with ocp.CheckpointManager(tpu_run.checkpoint_dir) as manager:
            for step in (1, 2):
                manager.save(step, args=ocp.args.Composite(
                    state=ocp.args.StandardSave(state), data=ocp.args.JsonSave({"position": step}),
                    extra=ocp.args.PyTreeSave({"tag": "a", "key": jax.random.key(7)})))
        for name, options in {"zarr3": {"use_zarr3": True}, "loose": {"use_ocdbt": False}}.items():
            writer = ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options))
            writer.save(tpu_run.checkpoint_dir / name, state)
        (tpu_run.checkpoint_dir / "msgpack").write_bytes(flax.serialization.to_bytes(state))
        (tpu_run.checkpoint_dir / "pickle").write_bytes(pickle.dumps(state))
    """
    folder = run(tmp_path, script).checkpoint_dir
    names = ["1", "2", "1/state", "zarr3", "loose", "msgpack", "pickle"]
    first, second, *alike = read_checkpoints(tmp_path, *(folder / name for name in names))
    assert values(first) == {
        "data/metadata:position": [1],
        "extra:key": [0, 7],
        "extra:tag": [],
        "state:params.w": [1.5, -2],
        "state:step": [3],
    }
    assert differing(digests(first), digests(second)) == ["data/metadata:position"]
    for answer in alike:
        assert values(answer) == {"params.w": [1.5, -2], "step": [3]}
        assert digests(answer) == digests(alike[0])


@pytest.mark.heavy
def test_torch_files_are_read_without_torch(tmp_path):
    script = """
        import safetensors.torch, torch
        base = torch.arange(24.0).reshape(2, 3, 4)
        tensors = {
            "permuted": base.permute(2, 0, 1), "sliced": base[1, 1:, ::2], "half": base.bfloat16(),
            "expanded": base[0, :, :1].expand(3, 2), "scalar": base[1, 1, 1], "flags": base > 3,
            "parameter": torch.nn.Parameter(base), "wide": base.to(torch.uint16),
            "empty": base[:0],
        }
        torch.save(tensors, "a.pt")
        safetensors.torch.save_file({k: v.contiguous().clone() for k, v in tensors.items()}, "b")
        torch.save(base, "legacy.pt", _use_new_zipfile_serialization=False)
        tpu_run.emit("expected", values={k: v.flatten().tolist() for k, v in tensors.items()})
    """
    expected = run(tmp_path, script, python=TORCH)
    paths = [tmp_path / name for name in ("a.pt", "b", "legacy.pt")]
    archive, safe, legacy = read_checkpoints(tmp_path, *paths)
    assert values(archive) == expected.one("expected")["values"]
    assert digests(archive) == digests(safe)
    assert legacy["unread"] == ["legacy.pt"]
