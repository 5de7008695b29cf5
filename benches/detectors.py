"""Fits and scores every detector that pytorch-ood has too and that needs no images, on synthetic features.

Fails unless the scores agree and each detector alone is faster than pytorch-ood's. The first four must
also total at most half of its time, and need under 1 GiB in one process. Their times there are shown too: as
in `fit`, the first pays for the covariance that MDS and RMDS share.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from pytorch_ood import detector as ood
from safetensors.torch import save_file
from torch import Tensor, nn

TRAIN, TEST, WIDTH, CLASSES = 30_000, 15_000, 512, 11
TOGETHER = ["mds", "rmds", "vim", "knn"]
# What takes pytorch-ood's score to ours.
FACTORS = {"mds": 2 * TRAIN, "mahalanobis++": 2 * TRAIN, "rmds": TRAIN, "gen": CLASSES}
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


def peers(data: dict[str, Tensor]) -> dict[str, Callable[[], Tensor]]:
    """Each of pytorch-ood's, fitted and scored. One that reads only logits is given them, as ours is."""
    train, labels, test, weight, bias = (data[name] for name in ("train", "labels", "test", "weight", "bias"))
    head = nn.Linear(WIDTH, CLASSES).requires_grad_(False)
    head.load_state_dict({"weight": weight, "bias": bias})
    logits, maps, map_head = head(test), test[:, :, None, None], nn.Sequential(nn.Flatten(), head)

    def fitted(detector: ood.Mahalanobis, prepare: Callable[[Tensor], Tensor] = lambda rows: rows) -> Tensor:
        return detector.fit_features(prepare(train), labels).predict_features(prepare(test))

    return {
        "mds": lambda: fitted(ood.Mahalanobis(None)),
        "rmds": lambda: fitted(ood.RMD(None)),
        "vim": lambda: fitted(ood.ViM(None, WIDTH // 2, weight, bias)),
        "knn": lambda: fitted(ood.KNN(None)),
        "mahalanobis++": lambda: fitted(ood.Mahalanobis(None), F.normalize),
        "react": lambda: ood.ReAct(None, head).fit_feature_maps(train, labels).predict_feature_maps(test),
        "dice": lambda: fitted(ood.DICE(None, weight, bias, 0.9)),
        "ash": lambda: ood.ASH(None, map_head, "ash-b", 0.9).predict_feature_maps(maps),
        "scale": lambda: ood.SCALE(None, map_head, 0.85).predict_feature_maps(maps),
        "fdbd": lambda: fitted(ood.fDBD(None, head)),
        "gen": lambda: ood.GEN(None).predict_logits(logits),
        "msp": lambda: ood.MaxSoftmax(None).predict_logits(logits),
        "energy": lambda: ood.EnergyBased(None).predict_logits(logits),
        "maxlogit": lambda: ood.MaxLogit(None).predict_logits(logits),
    }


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
    data = synthetic()
    detectors = peers(data)
    peer, alone, together = (dict.fromkeys(names, float("inf")) for names in (detectors, detectors, TOGETHER))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "features.safetensors")
        save_file(data, file)
        for _ in range(arguments.repeats):
            shared, memory = run_ours(arguments.program, file, TOGETHER)
            together = {name: min(seconds, shared[name]["seconds"]) for name, seconds in together.items()}
            for name, run_peer in detectors.items():
                result = run_ours(arguments.program, file, [name])[0][name]
                start = time.perf_counter()
                expected = run_peer()
                peer[name] = min(peer[name], time.perf_counter() - start)
                alone[name] = min(alone[name], result["seconds"])
                expected = expected * FACTORS.get(name, 1)
                for found in (result, shared.get(name, result)):
                    # pytorch-ood's f32 eigenvectors and inverses allow no closer match at this size.
                    if (torch.tensor(found["scores"]) - expected).abs().mean() > 0.01 * expected.std():
                        sys.exit(f"{name} disagrees with pytorch-ood")

    print(f"{TRAIN:,} training and {TEST:,} test features of width {WIDTH} (synthetic), milliseconds\n")
    print("| Detector | pytorch-ood | Alone | Ratio | Together |\n|---|--:|--:|--:|--:|")
    for name in detectors:
        row = f"{1000 * peer[name]:.2f} | {1000 * alone[name]:.2f} | {alone[name] / peer[name]:.2f}"
        print(f"| {name} | {row} |", f"{1000 * together[name]:.2f} |" if name in together else "|")
    share = sum(alone[name] for name in TOGETHER) / sum(peer[name] for name in TOGETHER)
    print(f"\nThe first four take {share:.2f} of pytorch-ood's time. Peak memory: {memory:.0f} MiB")
    failures = [f"{name} is slower than pytorch-ood" for name in detectors if alone[name] >= peer[name]]
    if share > 0.5:
        failures.append("the first four take over half of pytorch-ood's time")
    if memory >= 1024:
        failures.append("peak memory is not under 1 GiB")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
