"""Saving and restoring plain Python and NumPy state."""

import json

import pytest

from script_runner import assert_resumes_exactly, digests, read_checkpoints, run


def test_plain_values_come_back_with_their_types(tmp_path):
    script = """
        import collections, dataclasses, numpy as np
        Point = collections.namedtuple("Point", "x y")
        @dataclasses.dataclass(frozen=True)
        class Settings:
            rate: float
        def make(n):
            return {
                "numbers": [n, 2.5, 2**100, float("inf")], "pair": (n, -0.0), "none": None,
                "mixed": [True, "é" * n, b"\\xff" * n], "a.b": n, "a": {"b": -n, 3: n, (1, 2): n},
                "point": Point(n, [n]), "settings": Settings(n / 3), "seen": set(range(n)),
                "window": collections.deque(range(n), maxlen=9), "grows": [{"x": 1}] * n,
                "counts": collections.Counter("ab" * n), "__metadata__": np.full(2, n),
                "scalar": np.float32(n), "zero_d": np.array(n), "empty": np.zeros((0, 3)),
                "transposed": (np.arange(6).reshape(2, 3) * n).T, "flags": np.arange(3) < n,
                "complex": np.full(2, n * 1j), "log": np.arange(n),
            }
        state = make(2)
        back = tpu_run.load(tpu_run.save(1, state), make(0))
        assert repr(back) == repr(state), back
        back["transposed"] += 1
    """
    event = run(tmp_path, script).one("checkpoint")
    (answer,) = read_checkpoints(tmp_path, event["path"])
    assert digests(answer) == event["leaves"]


def test_generators_go_on_where_they_were_even_unseeded_global_ones(tmp_path):
    script = """
        import random, numpy as np
        generators = [np.random.default_rng(), np.random.Generator(np.random.Philox()),
                      np.random.RandomState(), random.Random()]
        tpu_run.restore({"rng": generators})
        random.random()
        for step in tpu_run.steps():
            draws = [each.random() for each in [*generators, random, np.random]]
            tpu_run.log(step, loss=sum(draws))
            if tpu_run.should_save(step):
                tpu_run.save(step, {"rng": generators})
    """
    whole, _ = assert_resumes_exactly(tmp_path, script)
    assert list(whole.one("checkpoint", 2)["leaves"]) == ["rng.0", "rng.1", "rng.2", "rng.3"]


def test_entries_that_start_as_one_object_are_restored_apart(tmp_path):
    script = """
        import numpy as np
        path = tpu_run.save(1, {"params": {"w": np.ones(2)}, "average": {"w": np.zeros(2)}})
        params = {"w": np.empty(2)}
        state = tpu_run.load(path, {"params": params, "average": params})
        assert (state["params"]["w"][0], state["average"]["w"][0]) == (1, 0)
    """
    run(tmp_path, script)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (
            "{'w': np.ones(3), 'rng': rng}",
            "cannot restore w: it was saved with shape (2,), not (3,)",
        ),
        ("{'w': np.ones(2), 'rng': rng, 'new': 1}", "cannot restore new: the checkpoint does not"),
        ("{'w': np.ones(2), 'rng': None}", "cannot restore rng: only one of them is a random"),
    ],
)
def test_a_template_that_does_not_fit_is_refused_by_name(tmp_path, template, message):
    script = f"""
        import numpy as np
        rng = np.random.default_rng()
        tpu_run.load(tpu_run.save(1, {{"w": np.ones(2), "rng": rng}}), {template})
    """
    assert message in run(tmp_path, script, expect=1).stderr


def test_what_cannot_be_saved_is_refused_not_dropped(tmp_path):
    result = run(tmp_path, "tpu_run.save(1, {'data': {'rows': iter([1])}})", expect=1)
    assert "cannot save data.rows, a list_iterator" in result.stderr
    assert not result.all("checkpoint")


def test_a_full_disk_leaves_neither_a_draft_nor_an_event(tmp_path):
    script = """
        import resource, numpy as np
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        tpu_run.save(1, np.ones(100_000))
    """
    result = run(tmp_path, script, expect=1)
    assert "File too large" in result.stderr
    assert not result.all("checkpoint")
    assert not list(result.checkpoint_dir.iterdir())


@pytest.mark.parametrize("kept", [0, 20, -1])
def test_a_file_cut_short_is_refused(tmp_path, kept):
    script = f"""
        import numpy as np
        path = tpu_run.save(1, np.ones(4))
        path.write_bytes(path.read_bytes()[:{kept}])
        tpu_run.load(path, np.ones(4))
    """
    assert "cut short" in run(tmp_path, script, expect=1).stderr


def test_a_foreign_checkpoint_says_what_to_call_instead(tmp_path):
    result = run(tmp_path, "tpu_run.restore({})", resume_from=tmp_path, expect=1)
    assert "call tpu_run.restored" in result.stderr


@pytest.mark.parametrize(("checking", "hashed"), [(None, False), (1, True)])
def test_a_large_state_is_hashed_only_while_checking(tmp_path, checking, hashed):
    result = run(tmp_path, "import numpy; tpu_run.save(1, numpy.ones(2**18))", checking=checking)
    assert ("leaves" in result.one("checkpoint")) == hashed


def test_digests_tell_dtype_shape_and_content_apart(tmp_path):
    script = """
        import numpy as np
        variants = [np.zeros(4, "f4"), np.zeros(4, "i4"), np.zeros((2, 2), "f4"), np.ones(4, "f4")]
        tpu_run.save(1, {"arrays": variants, "int": 3, "array": np.array(3), "other": 4})
    """
    leaves = run(tmp_path, script).one("checkpoint")["leaves"]
    assert leaves.pop("array") == leaves["int"]
    assert len(set(leaves.values())) == 6


def test_inline_state_returns_from_the_launchers_strict_json(tmp_path):
    script = """
        state = tpu_run.restore({"z": 0.0, "best": 0.0, "label": ""})
        assert repr(state) == "{'z': 0.1, 'best': inf, 'label': 'NaN'}", state
        tpu_run.save_inline(next(tpu_run.steps(9)), state)
    """
    stored = {"step": 6, "state": {"best": "Infinity", "label": "NaN", "z": 0.1}}
    (tmp_path / "checkpoint.json").write_text(json.dumps(stored))
    result = run(tmp_path, script, resume_from=tmp_path / "checkpoint.json", checking=1)
    assert result.one("checkpoint", 7)["leaves"] == result.one("restored", 6)["leaves"]


@pytest.mark.parametrize("state", ["{'a': [2**64]}", "{'a': {1: 2}}", "{'a': (1, 2)}", "[1]"])
def test_inline_state_that_json_would_change_is_refused(tmp_path, state):
    result = run(tmp_path, f"tpu_run.save_inline(1, {state})", expect=1)
    assert "tpu_run.save" in result.stderr or "must be a dict" in result.stderr
    assert not result.all("checkpoint")


def test_a_background_save_is_reported_only_once_finished(tmp_path):
    script = """
        import time
        def reported():
            return '"checkpoint"' in open("events.jsonl").read()
        folder = tpu_run.checkpoint_dir / "4"
        tpu_run.saved(2, tpu_run.checkpoint_dir / "pruned")
        folder.mkdir()
        (folder / "_CHECKPOINT_METADATA").write_text('{"commit_timestamp_nsecs": null}')
        tpu_run.saved(4, folder, {"w": 1})
        assert not reported()
        (folder / "commit_success.txt").touch()
        while not reported():
            time.sleep(0.01)
        tpu_run.saved(6, tpu_run.checkpoint_dir / "abandoned")
    """
    result = run(tmp_path, script)
    assert list(result.one("checkpoint")["leaves"]) == ["w"]
    assert "abandoned was never finished" in result.stderr
    assert "pruned" not in result.stderr
