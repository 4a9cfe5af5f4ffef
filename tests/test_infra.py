import json
import os
import re
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml
from ray.runtime_env import RuntimeEnv

import dvcray

ROOT = Path(__file__).parents[1]
INFRA = ROOT / "infra"


def read(name):
    return yaml.safe_load((INFRA / name).read_text())


def test_versions_agree_with_the_pins():
    pins = dict(line.split("==") for line in (INFRA / "constraints.txt").read_text().split())
    text = "".join(file.read_text() for file in [INFRA / "Dockerfile", *INFRA.rglob("*.yaml")])
    assert read("kuberay/cluster.yaml")["spec"]["rayVersion"] == pins["ray"]
    assert set(re.findall(r"dvcray:(\S+)", text)) == {dvcray.__version__}
    [seaweedfs] = set(re.findall(r"seaweedfs:(\S+)", text))
    assert f"seaweedfs={seaweedfs}" in (ROOT / "Makefile").read_text()


def test_the_launcher_file_and_the_runtime_environment_fit_rays_schemas():
    schema = json.loads((files("ray.autoscaler") / "ray-schema.json").read_text())
    jsonschema.validate(read("cluster-launcher.yaml"), schema)
    assert RuntimeEnv(**read("runtime-env.yaml")).working_dir() == "."


def test_compose_accepts_its_file():
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if (
        not shutil.which(command[0])
        or subprocess.run([*command, "version"], check=False).returncode
    ):
        pytest.skip("Docker Compose is not installed")
    secrets = dict.fromkeys(
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "POSTGRES_PASSWORD"), "x"
    )
    options = ["--file", INFRA / "compose.yaml", "config", "--quiet"]
    subprocess.run([*command, *options], env=os.environ | secrets, check=True)
