"""Fits and scores ViM, MDS, RMDS and KNN on synthetic features, beside pytorch-ood.

Fails unless the scores agree, the total takes at most half of pytorch-ood's time, no detector is slower,
and peak memory is under 1 GiB. Each detector runs alone, so none gains from another's statistics.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from pytorch_ood import detector as ood
from safetensors.torch import save_file
from torch import Tensor

TRAIN, TEST, WIDTH, CLASSES = 30_000, 15_000, 512, 11
DETECTORS = ["vim", "mds", "rmds", "knn"]
# What takes pytorch-ood's score to ours.
FACTORS = {"vim": 1, "mds": 2 * TRAIN, "rmds": TRAIN, "knn": 1}
# A child's peak memory starts from its parent's, so a small interpreter stands between.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"""


def synthetic() -> dict[str, Tensor]:
    """Non-negative, correlated features of overlapping classes, and a head that tells them apart."""
    torch.manual_seed(1)
    labels = torch.arange(TRAIN + TEST) % CLASSES
    centres = torch.randn(CLASSES, WIDTH) * 0.3
    shared = torch.randn(len(labels), 64) @ torch.randn(64, WIDTH) / 8
    features = (centres[labels] + shared + 0.5 * torch.randn_like(shared)).relu()
    return {
        "train": features[:TRAIN].clone(),
        "test": features[TRAIN:].clone(),
        "labels": labels[:TRAIN].clone(),
        "weight": centres / 4,
        "bias": torch.randn(CLASSES) / 10,
    }


def run_peer(name: str, data: dict[str, Tensor]) -> tuple[float, Tensor]:
    start = time.perf_counter()
    if name == "vim":
        detector = ood.ViM(None, WIDTH // 2, data["weight"], data["bias"])
    else:
        detector = {"mds": ood.Mahalanobis, "rmds": ood.RMD, "knn": ood.KNN}[name](None)
    scores = detector.fit_features(data["train"], data["labels"]).predict_features(data["test"])
    return time.perf_counter() - start, scores * FACTORS[name]


def run_ours(program: Path, file: Path, names: list[str]) -> tuple[dict, float]:
    """The results by detector, and the peak memory in MiB."""
    command = [sys.executable, "-S", "-c", MEASURE, program, file, *names]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), int(done.stderr) / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built example detector_bench")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest of this many runs counts")
    arguments = parser.parse_args()
    data, failures = synthetic(), []
    totals = [0.0, 0.0]
    print(f"{TRAIN:,} training and {TEST:,} test features of width {WIDTH} (synthetic), seconds\n")
    print("| Detector | endolake | pytorch-ood | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "features.safetensors")
        save_file(data, file)
        for name in DETECTORS:
            ours = peer = float("inf")
            for _ in range(arguments.repeats):
                result = run_ours(arguments.program, file, [name])[0][name]
                seconds, expected = run_peer(name, data)
                ours, peer = min(ours, result["seconds"]), min(peer, seconds)
            # pytorch-ood's f32 eigenvectors and inverses allow no closer match at this size.
            if (torch.tensor(result["scores"]) - expected).abs().mean() > 0.01 * expected.std():
                failures.append(f"{name} disagrees with pytorch-ood")
            if ours > peer:
                failures.append(f"{name} is slower than pytorch-ood")
            totals = [totals[0] + ours, totals[1] + peer]
            print(f"| {name} | {ours:.2f} | {peer:.2f} | {ours / peer:.2f} |", flush=True)
        _, memory = run_ours(arguments.program, file, DETECTORS)
    print(f"| total | {totals[0]:.2f} | {totals[1]:.2f} | {totals[0] / totals[1]:.2f} |")
    print(f"\nPeak memory of all four in one process: {memory:.0f} MiB")
    if totals[0] > totals[1] / 2:
        failures.append("the total is over half of pytorch-ood's")
    if memory >= 1024:
        failures.append("peak memory is not under 1 GiB")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
