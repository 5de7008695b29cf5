"""Chooses EndoOOD's size and schedule for bleeding-ood.toml, with neither `valid` nor CIFAR-10 in view.

Each candidate is trained once from random weights. It is judged on the frames held out of `train`: by its
accuracy, and by ViM's AUROC against synthetic pictures. The best is the one whose worse error, as a multiple
of what the benchmark's gate allows, is least.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from common import print_table, timed
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score
from training import LEAST_ACCURACY, LEAST_AUROC, PIPELINE, percent

SETTINGS = ["size", "epochs", "batch-size", "learning-rate", "weight-decay", "best-epoch", "seed"]
CANDIDATES = [
    "32,20,128,0.1,0.00001,accuracy,1",
    "32,20,64,0.05,0.01,accuracy,1",
    "32,40,64,0.05,0.01,accuracy,1",
    "48,20,64,0.05,0.01,accuracy,1",
]
METHOD = ["--mixup", "uncertainty-aware", "--long-tail"]
SCORES = """
SELECT p.dataset, ood_score, (p_lesion >= 0.5) = (labels[1] = 'bleeding') AS is_right
FROM predictions p JOIN frames f ON p.dataset = f.dataset AND p.frame_key = f.frame_key
WHERE model = 'candidate' AND (p.dataset = 'leaves' OR split = 'validation')
"""


def write_dead_leaves(folder: Path, count: int = 300, side: int = 224) -> None:
    """Overlapping discs of every size, in a few related colours: the edges and scales of photographs."""
    random = np.random.default_rng(1)
    folder.mkdir(parents=True)
    for number in range(count):
        palette = random.uniform(30, 225, (4, 1)) + random.normal(0, 30, (4, 3))
        picture = Image.new("RGB", (side, side), "grey")
        draw = ImageDraw.Draw(picture)
        for radius in np.sort(side / 40 / np.sqrt(random.uniform(0.001, 1, 600)))[::-1]:
            x, y = random.uniform(0, side, 2)
            colour = (random.choice(palette) + random.normal(0, 20)).clip(0, 255).astype(int)
            draw.ellipse([x - radius, y - radius, x + radius, y + radius], fill=tuple(colour))
        picture.save(folder / f"leaves{number}.png")


def search(program: Path, lake: str, scratch: Path, candidates: list[str]) -> None:
    def endolake(*arguments: str | Path) -> dict | list:
        return timed(program, *arguments, "--lake", lake, "--format", "json").json()

    data = Path(os.environ["ENDOLAKE_TEST_DATA"]).resolve()
    changes = [f"--set=datasets.{name}.images={data / name}" for name in ("wcebleedgen", "cifar10")]
    endolake("run", PIPELINE, *changes, "--until", "datasets")
    write_dead_leaves(scratch / "leaves" / "synthetic")
    endolake("ingest", scratch / "leaves", "--name", "leaves")
    results = []
    for candidate in candidates:
        flags = [f"--{name}={value}" for name, value in zip(SETTINGS, candidate.split(","), strict=True)]
        endolake("train", "--dataset", "wcebleedgen", "--name", "candidate", *METHOD, *flags)
        endolake("fit", "--dataset", "wcebleedgen", "--model", "candidate", "--detectors", "vim")
        for dataset in ("wcebleedgen", "leaves"):
            endolake("infer", "--dataset", dataset, "--model", "candidate")
        rows = endolake("sql", SCORES)
        is_foreign = np.array([row["dataset"] == "leaves" for row in rows])
        accuracy = np.array([bool(row["is_right"]) for row in rows])[~is_foreign].mean()
        auroc = roc_auc_score(is_foreign, [row["ood_score"] for row in rows])
        worse = max((1 - accuracy) / (1 - LEAST_ACCURACY), (1 - auroc) / (1 - LEAST_AUROC))
        results.append((worse, [*candidate.split(","), percent(accuracy), percent(auroc), f"{worse:.2f}"]))
        print(json.dumps(results[-1][1]), flush=True)
    print_table([*SETTINGS, "Accuracy", "ViM auroc", "Worse error"], [row for _, row in sorted(results)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the endolake program")
    parser.add_argument("--lake", help="keep the work here, so that a second run resumes it")
    parser.add_argument("--candidates", nargs="+", default=CANDIDATES, help=",".join(SETTINGS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        search(arguments.program, arguments.lake or f"{scratch}/lake", Path(scratch), arguments.candidates)


if __name__ == "__main__":
    main()
