"""Fits and scores ViM, MDS, RMDS and KNN on synthetic features, beside pytorch-ood.

Fails unless the scores agree, each detector alone is faster than pytorch-ood's, their total is at most half
of its, and peak memory is under 1 GiB. The times of the four in one process are shown too: there, as in
`fit`, the first pays for the covariance that MDS, RMDS and ViM share.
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
DETECTORS = ["mds", "rmds", "vim", "knn"]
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
    # By detector: together, alone, and pytorch-ood.
    times = {name: [float("inf")] * 3 for name in DETECTORS}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "features.safetensors")
        save_file(data, file)
        for _ in range(arguments.repeats):
            together, memory = run_ours(arguments.program, file, DETECTORS)
            for name, result in together.items():
                alone = run_ours(arguments.program, file, [name])[0][name]["seconds"]
                peer, expected = run_peer(name, data)
                times[name] = list(map(min, times[name], [result["seconds"], alone, peer]))
                # pytorch-ood's f32 eigenvectors and inverses allow no closer match at this size.
                if (torch.tensor(result["scores"]) - expected).abs().mean() > 0.01 * expected.std():
                    sys.exit(f"{name} disagrees with pytorch-ood")
    failures += [f"{name} is slower than pytorch-ood" for name, row in times.items() if row[1] >= row[2]]
    times["total"] = [sum(column) for column in zip(*times.values(), strict=True)]

    print(f"{TRAIN:,} training and {TEST:,} test features of width {WIDTH} (synthetic), seconds\n")
    print("| Detector | pytorch-ood | Together | Ratio | Alone | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for name, (ours, alone, peer) in times.items():
        print(f"| {name} | {peer:.2f} | {ours:.2f} | {ours / peer:.2f} | {alone:.2f} | {alone / peer:.2f} |")
    print(f"\nPeak memory: {memory:.0f} MiB")
    if times["total"][1] > times["total"][2] / 2:
        failures.append("the total is over half of pytorch-ood's")
    if memory >= 1024:
        failures.append("peak memory is not under 1 GiB")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
