"""Checks a GPU against the CPU, and times it beside PyTorch. It needs no network.

With `--device cpu` it rehearses all of this on the plain route, and judges no speed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from common import Timed, print_table, timed
from feed import CORES, copies

from infer import infer_command, real_frames, repeat_frames

PEER = Path(__file__).parent / "peers" / "with_pytorch.py"
# The target for files is stated for this many cores, and is not judged on fewer.
FILES_CORES = 16


@dataclass
class Result:
    what: str
    value: float
    limit: str = ""
    passed: bool | None = None

    def row(self) -> list[str]:
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return [self.what, value, self.limit, {True: "ok", False: "FAILED", None: ""}[self.passed]]


@dataclass
class Bench:
    program: Path
    folder: Path
    device: str

    @property
    def on_device(self) -> list[str]:
        # The route is named, so that a failure of the tuned one cannot pass as a fall back.
        return ["--device", self.device, "--route", "plain" if self.device == "cpu" else "tuned"]

    def at_least(self, what: str, value: float, least: float, aim: str, is_judged: bool = True) -> Result:
        passed = value >= least if is_judged and self.device != "cpu" else None
        return Result(what, value, f"at least {least:,}; the aim is {aim}", passed)

    def doctor(self, *options: str) -> list[dict]:
        done = subprocess.run([self.program, "doctor", "--format", "json", *options], stdout=subprocess.PIPE)
        if done.returncode != 0:
            sys.exit(f"FAILED: endolake doctor {' '.join(options)}\n{done.stdout.decode()}")
        return json.loads(done.stdout)["routes"]

    def infer(self, source: Path, *options: str) -> Timed:
        return timed(*infer_command(self.program, self.folder, source, *options))

    def agreement(self) -> list[Result]:
        frames = repeat_frames(real_frames(), self.folder / "real", len(real_frames()))

        def outputs(column: str, *options: str) -> list[float]:
            self.infer(frames, *options)
            query = f"SELECT {column} FROM predictions ORDER BY frame_key"
            rows = timed(self.program, "sql", query, "--lake", self.folder / "run", "--format", "json").json()
            return [value for row in rows for value in row[column]]

        results = []
        for precision, column, limit in [("f32", "logits", 1e-3), ("f16", "probabilities", 1e-2)]:
            pairs = zip(
                outputs(column, "--device", "cpu"),
                outputs(column, *self.on_device, "--precision", precision),
                strict=True,
            )
            gap = max(abs(expected - actual) for expected, actual in pairs)
            results.append(
                Result(f"{precision} {column} of real frames, off by", gap, f"at most {limit}", gap <= limit)
            )
        return results

    def network(self) -> list[Result]:
        ours = {}
        for precision in ("f32", "f16", "bf16"):
            [route] = self.doctor("--bench", *self.on_device, "--precision", precision)
            ours |= {f"{precision} {rate['work']}": rate for rate in route["rates"]}
        inference, training = ours["f16 inference"], ours["bf16 training"]
        peers = timed(sys.executable, PEER, "rates", self.device, json.dumps([inference, training])).json()
        results = [
            Result(f"endolake, {name}, frames/s", rate["frames_per_second"]) for name, rate in ours.items()
        ]
        for name, peer in zip(("f16 inference", "bf16 training"), peers, strict=True):
            results += [Result(f"PyTorch {mode}, {name}, frames/s", rate) for mode, rate in peer.items()]
        # A rehearsal on the CPU compiles nothing.
        compiled = [peer.get("compiled", peer["eager"]) for peer in peers]
        over_compiled = inference["frames_per_second"] / compiled[0]
        over_eager = training["frames_per_second"] / peers[1]["eager"]
        training_aim = f"{compiled[1] / peers[1]['eager']:.2f}"
        return [
            *results,
            self.at_least("f16 inference over torch.compile", over_compiled, 1, "1.3"),
            self.at_least("bf16 training over eager PyTorch", over_eager, 1, training_aim),
        ]

    def files(self, frames: int) -> list[Result]:
        images, half = repeat_frames(real_frames(), self.folder / "many", frames), ["--precision", "f16"]
        ours = self.infer(images, *self.on_device, *half)
        weights, output = self.folder / "net.safetensors", self.folder / "peer.parquet"
        peer = timed(sys.executable, PEER, "files", self.device, weights, images, output)
        videos = self.infer(copies(self.folder, CORES, frames // CORES), *self.on_device, *half)
        what = f"JPEG files to Parquet on {CORES} cores, frames/s"
        return [
            self.at_least(what, frames / ours.seconds, 10_000, "16,000", is_judged=CORES >= FILES_CORES),
            Result("The same by PyTorch's DataLoader and pyarrow", frames / peer.seconds),
            Result("H.264 to Parquet, frames/s", frames / videos.seconds),
        ]

    def endoood(self) -> list[Result]:
        """The method with the most parts, end to end in bf16."""
        lake = ["--lake", str(self.folder / "trained")]
        images = Path(os.environ["ENDOLAKE_TEST_DATA"], "wcebleedgen")
        timed(self.program, "ingest", images, "--name", "d", "--normal", "non-bleeding", *lake)
        size = ["--size", "8", "--epochs", "1"] if self.device == "cpu" else ["--epochs", "5"]
        method = [
            "--mixup",
            "uncertainty-aware",
            "--long-tail",
            "--learning-rate",
            "0.02",
            "--precision",
            "bf16",
        ]
        timed(self.program, "train", "--dataset", "d", "--name", "m", *size, *method, *self.on_device, *lake)
        query = "SELECT validation_accuracy FROM training_epochs WHERE kept AND phase = 'student'"
        [kept] = timed(self.program, "sql", query, "--format", "json", *lake).json()
        return [
            Result("EndoOOD in bf16 from random weights, validation accuracy", kept["validation_accuracy"])
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--frames", type=int, default=200_000, help="for the runs from files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(arguments.program, Path(name), arguments.device)
        for route in bench.doctor("--device", bench.device):
            print(
                f"{route['device']}, {route['route']} route: {len(route['checks'])} checks hold", flush=True
            )
        timed(sys.executable, PEER, "weights", bench.folder / "net.safetensors", real_frames()[0].parents[1])
        failed = False
        for part in (bench.agreement, bench.network, lambda: bench.files(arguments.frames), bench.endoood):
            results = part()
            print_table(["What", "Measured", "Target", ""], [result.row() for result in results])
            failed |= any(result.passed is False for result in results)
    if failed:
        sys.exit("FAILED: a target was missed")


if __name__ == "__main__":
    main()
