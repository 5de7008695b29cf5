import json
import os
import subprocess

import pytest


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENDOLAKE_CACHE", str(tmp_path / "cache"))
    for name in [name for name in os.environ if name.startswith("AWS_") or name == "ENDOLAKE_LAKE"]:
        monkeypatch.delenv(name)


@pytest.fixture
def command():
    """The JSON that the installed command prints."""

    def run(*arguments):
        finished = subprocess.run(["endolake", *arguments, "--format=json"], capture_output=True, text=True)
        assert finished.returncode in (0, 1), finished.stderr
        return json.loads(finished.stdout)

    return run
