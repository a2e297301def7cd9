"""Runs JAX in processes of its own, since it picks its platforms once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def run_python(*arguments: str, **settings: str) -> tuple[int, str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")} | settings
    result = subprocess.run(
        [sys.executable, *arguments],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        check=False,
    )
    return result.returncode, result.stdout


@pytest.mark.parametrize("file", ["jax_programs.py", "jax_platform.py"])
def test_on_steppe(file: str) -> None:
    status, output = run_python("-m", "pytest", str(Path(__file__).with_name(file)), JAX_PLATFORMS="steppe,cpu")
    assert status == 0, output


def test_installing_changes_no_default() -> None:
    script = """
import sys, steppe, steppe.jax
assert "jax" not in sys.modules
import jax.extend.backend
print(*jax.extend.backend.backends())
"""
    status, output = run_python("-c", script, STEPPE_THREADS="none")
    assert status == 0, output
    assert output.splitlines()[-1] == "cpu"
    assert "steppe" not in output


@pytest.mark.parametrize("platforms", ["steppe", "cpu,steppe"])
def test_platforms_chosen_in_the_script(platforms: str) -> None:
    script = f"""
import jax
jax.config.update("jax_platforms", "{platforms}")
y = jax.device_put(20, jax.devices("steppe")[0]) + 1
print(jax.default_backend(), y.device, y)
"""
    status, output = run_python("-c", script)
    assert status == 0, output
    assert output.splitlines()[-1] == f"{platforms.split(',')[0]} steppe:0 21"


@pytest.mark.parametrize(
    ("preparation", "message"),
    [
        ("os.environ['STEPPE_THREADS'] = 'none'", "STEPPE_THREADS is 'none'"),
        ("jax.config.update('jax_pjrt_client_create_options', {'num_nodes': 2})", "the job has 2 processes"),
        ("del jax._src.xla_bridge.register_plugin", "cannot register with JAX"),
    ],
)
def test_a_failure_to_start_names_its_cause(preparation: str, message: str) -> None:
    status, output = run_python("-c", f"import os, jax\n{preparation}\njax.devices()", JAX_PLATFORMS="steppe,cpu")
    assert status == 1
    assert message in output
    assert "Unable to initialize backend 'steppe'" in output
