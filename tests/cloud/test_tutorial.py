"""The tutorial, from its first command to its last."""

from manual import follow, page, switch_on

from .stand_in.project_api import PROJECT

# The stand-in's VMs have no chips, and no network from which uv could install JAX.
ON_THE_STAND_IN = """
tpu-run() {
  case "$*" in
    "cloud run --run-dir"*) command tpu-run "$@" --yes --platform cpu --set "env.PATH=$HOME/vm:$PATH" ;;
    verify*tpu,*) if command tpu-run "$@"; then return 1; fi; command tpu-run "${@/tpu,/}" ;;
    *) command tpu-run "$@" ;;
  esac
}
"""


def test_the_tutorial(cloud, cli):
    (cli.folder / "tpu-run.json").unlink()
    on_the_laptop, in_the_cloud = page("docs/tutorial.md").split("## 5.")
    follow(cli, on_the_laptop, prefix=cloud.prefix)

    config = switch_on((cli.folder / "tpu-run.json").read_text(), "cloud")
    cli.write("tpu-run.json", config.replace("my-project", PROJECT))
    cli.write("../home/vm/uv", '#!/bin/sh\necho "uv got $*"').chmod(0o755)
    follow(cli, in_the_cloud, ON_THE_STAND_IN, cloud.prefix)
    cloud.assert_clean("runs/tpu")
    assert (
        "uv got pip install --python .venv jax==" in (cli.folder / "runs/tpu/setup.log").read_text()
    )
