"""Finds the program, runs it, and turns its log into Python's logging and exceptions."""

import functools
import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from ._flags import flags
from ._temporary import TempFolder

logger = logging.getLogger("endolake")
GATE_FAILED = 1
# How long a stopped program has to remove its temporary files.
SECONDS_TO_CLEAN_UP = 10


class Error(Exception):
    """The work could not be done. A failed gate is no error, but a result whose `passed` is false."""


@functools.cache
def find_program() -> str:
    """The program of this very wheel, and never another version on the PATH."""
    for file in metadata.files("endolake") or []:
        if file.name == "endolake" and os.path.isfile(path := str(file.locate())):
            return os.path.abspath(path)
    raise Error("the package has lost its program; install the wheel again")


def environment() -> dict[str, str]:
    """The program asks this Python for the ONNX Runtime and the ffmpeg of the extras."""
    return {**os.environ, "ENDOLAKE_PYTHON": sys.executable}


class Job:
    """One run of a command, with a private folder for the tables that it is handed."""

    def __init__(self, command: str) -> None:
        self.warnings: list[str] = []
        self._command = command
        self._errors: list[str] = []
        self._other_lines: list[str] = []
        self._names: dict[str, str] = {}
        self._folder = TempFolder()

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.remove()

    def new_file(self, argument: str, name: str) -> Path:
        """A place for a value of `argument`, by which messages then call it."""
        folder = self._folder.path / str(len(self._names))
        folder.mkdir()
        self._names[str(folder / name)] = f"`{argument}`"
        return folder / name

    def text(self, arguments: Iterable[str], settings: Mapping[str, Any]) -> str:
        with self._started(arguments, settings) as output:
            printed = output.read()
        return printed.decode()

    def batches(self, arguments: Iterable[str], settings: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        with self._started(arguments, settings) as output:
            yield from pa.ipc.open_stream(output)

    def table(self, arguments: Iterable[str], settings: Mapping[str, Any]) -> pa.Table:
        with self._started(arguments, settings) as output:
            return pa.ipc.open_stream(output).read_all()

    @contextmanager
    def _started(self, arguments: Iterable[str], settings: Mapping[str, Any]) -> Iterator[IO[bytes]]:
        process = subprocess.Popen(
            [find_program(), self._command, "--log=json", *flags(settings), "--", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # The program sweeps the folder that Python uses. Jupyter would force colours on it.
            env={**environment(), "TMPDIR": tempfile.gettempdir(), "NO_COLOR": "1"},
        )
        assert process.stdout and process.stderr
        listener = threading.Thread(target=self._listen, args=[process.stderr], daemon=True)
        listener.start()
        broken_stream = None
        try:
            try:
                yield process.stdout
            except (pa.ArrowInvalid, OSError) as error:
                broken_stream = error
            process.stdout.close()
            process.wait()
        finally:
            # This is what Ctrl-C and a dropped iterator do. A lake is whole wherever a job is cut off.
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_CLEAN_UP)
            process.kill()
            process.wait()
            process.stdout.close()
            listener.join()
        self._check(process.returncode)
        if broken_stream:
            raise broken_stream

    def _check(self, status: int) -> None:
        if self._errors or status not in (0, GATE_FAILED):
            # The parser of flags writes plain text, and ends with advice for a shell.
            plain = "".join(self._other_lines).split("\nUsage:")[0].split("\nFor more information")[0]
            ending = f"was stopped by signal {-status}" if status < 0 else f"ended with status {status}"
            message = "\n".join(self._errors) or plain.removeprefix("error: ").strip()
            raise Error(message or f"the program {ending}") from None

    def _listen(self, log: IO[bytes]) -> None:
        with log:
            for line in log:
                try:
                    event = json.loads(line)
                    level, message = event["level"], self.in_own_words(event["message"])
                except (ValueError, KeyError, TypeError):
                    self._other_lines.append(line.decode(errors="replace"))
                    continue
                if level == "error":
                    self._errors.append(message)
                elif level == "info":
                    logger.info("%s", message)
                elif message not in self.warnings:
                    self.warnings.append(message)
                    logger.warning("%s", message)

    def in_own_words(self, message: str) -> str:
        """Names the caller's arguments in place of the files that held them."""
        for path, name in self._names.items():
            message = message.replace(path, name)
        return message
