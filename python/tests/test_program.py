"""The installed program, and how it ends."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import endolake
import pytest
from PIL import Image


def test_the_wheel_stands_alone():
    assert not any(map(shutil.which, ["cargo", "rustc", "ffmpeg"]))
    assert Path(endolake.__file__).is_relative_to(sys.prefix)
    assert Path(endolake.__file__).with_name("py.typed").exists()
    printed = subprocess.check_output([sys.executable, "-m", "endolake", "--version"], text=True)
    assert printed.split() == ["endolake", endolake.__version__]


def test_the_command_finds_the_extras_though_the_environment_is_not_activated():
    doctor = subprocess.check_output([shutil.which("endolake"), "doctor", "--format=json"], env={"PATH": ""})
    versions = {row["name"]: row["version"] for row in json.loads(doctor)["software"]}
    assert "none" not in (versions["ffmpeg"], versions["ONNX Runtime"])


def test_ctrl_c_stops_the_program_and_leaves_no_files(tmp_path):
    os.mkfifo("labels.csv")
    (tmp_path / "temporary").mkdir()
    script = "import endolake; endolake.evaluate({'video': 'a', 'frame': [1], 'score': [0.5]}, 'labels.csv')"
    python = subprocess.Popen(
        [sys.executable, "-c", script],
        env={**os.environ, "TMPDIR": str(tmp_path / "temporary")},
        stderr=subprocess.PIPE,
        # A background job starts with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # This returns once the program is reading. A notebook may signal Python alone.
    with open("labels.csv", "wb", buffering=0) as pipe:
        python.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in python.communicate(timeout=60)[1]
        with pytest.raises(BrokenPipeError):
            pipe.write(b"video")
    assert list((tmp_path / "temporary").iterdir()) == []


def test_the_next_call_sweeps_up_after_a_killed_python(tmp_path):
    os.mkfifo("labels.csv")
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary)}
    call = "import endolake; endolake.evaluate({'video': 'a', 'frame': [1], 'score': [0.5]%s)"
    other_call = [sys.executable, "-c", call % ", 'label': [1]}"]
    python = subprocess.Popen([sys.executable, "-c", call % "}, 'labels.csv'"], env=environment)
    with open("labels.csv", "wb"):
        subprocess.run(other_call, env=environment, check=True)
        [folder] = temporary.iterdir()
        assert folder.stat().st_mode & 0o777 == 0o700
        python.kill()
        python.wait()
    subprocess.run(other_call, env=environment, check=True)
    assert list(temporary.iterdir()) == []


def test_leaving_a_loop_over_frames_stops_the_program():
    Path("images/Normal").mkdir(parents=True)
    for number in range(4):
        Image.new("RGB", (300, 300), (number, 0, 0)).save(f"images/Normal/a_{number}.png")
    endolake.ingest("images", name="d", split_all="test")
    for _ in endolake.frames("d", batch_size=1):
        assert os.waitpid(-1, os.WNOHANG) == (0, 0)
        break
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
