"""The `setup` that init writes prepares a real host, with the real uv and no network."""

import subprocess
import zipfile

import pytest

from harness import REPO, require

UV = (REPO / ".tools/uv/bin/uv").resolve()
PROJECT = '[project]\nname = "lab"\nversion = "0"\ndependencies = ["jax<2"]\n'


def write_wheel(folder, name, version, metadata=""):
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"print('{name} {version}')")
        for file, text in files.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", text)


@pytest.mark.parametrize("listed_in", ["requirements.txt", "pyproject.toml", "uv.lock"])
def test_a_host_gets_the_projects_packages_and_their_tpu_runtime(cli, host, ssh, listed_in):
    require(UV.exists(), "uv")
    # Stand-ins that only say which release they are.
    for version in (1, 2):
        extra = f"Provides-Extra: tpu\nRequires-Dist: libtpu=={version}; extra == 'tpu'\n"
        write_wheel(cli.temp, "jax", version, extra)
        write_wheel(cli.temp, "libtpu", version)
    cli.write("uv.toml", f'offline = true\nno-index = true\nfind-links = ["{cli.temp}"]\n')
    cli.write(
        "train.py", "import contextlib, jax\nwith contextlib.suppress(ImportError):\n import libtpu"
    )
    if listed_in == "requirements.txt":
        cli.write(listed_in, "jax<2")
    else:
        cli.write("pyproject.toml", PROJECT)
    host.program("uv", f'#!/bin/sh\nexec {UV} "$@"')
    cli.env["PATH"] = f"{host.home}/bin:{cli.env['PATH']}"
    if listed_in == "uv.lock":
        subprocess.run([UV, "lock"], cwd=cli.folder, env=cli.env, check=True)
    assert f"from {listed_in}." in cli("init").out
    if listed_in == "uv.lock":
        assert "jax 1\n" in cli("launch").err
    cli.launch(*ssh)
    assert (cli.run_dir / "stdout.log").read_text() == "jax 1\n"
    # It fails for want of a chip, once it has run.
    cli("launch", "--platform", "tpu", "--run-dir", "tpu", *ssh, code=1)
    assert (cli.folder / "tpu/stdout.log").read_text() == "jax 1\nlibtpu 1\n"
