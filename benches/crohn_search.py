"""Chooses the settings of crohn.toml and crohn-ood.toml on validation frames.

Each candidate learns from folds 3 to 5, and is judged on fold 2. It sees nothing of fold 1, and no frame of
stenosis or oedema, which crohn-ood.toml holds out. For near-OOD, erythema stands in for those two.
"""

import argparse
import csv
import os
import shutil
from pathlib import Path

from common import print_table, timed
from sklearn.metrics import roc_auc_score, roc_curve
from training import percent

KNOWN, STAND_IN = ["N", "U3-10", "U>10", "AU"], "E"
SHARED = (
    "--optimiser adamw --batch-size 16 --warmup 0.5 --average 0.98 --layer-decay 0.8 --best-epoch accuracy "
    "--augment-rotate --augment-scale 0.1 --augment-colour 0.15"
)
RESNET = "--weights timm/resnet18.tv_in1k --learning-rate 0.0005"
DINOV2 = "--weights facebook/dinov2-small --pooling class-and-mean --learning-rate 0.00015"
FOR_LESIONS = [
    f"{RESNET} --size 224 --epochs 8",
    f"{DINOV2} --size 224 --layers 4 --epochs 5",
]
FOR_NEAR_OOD = [
    f"{RESNET} --size 128 --epochs 6",
    f"{RESNET} --size 128 --epochs 6 --balance 1 --weight-decay 2",
    "--weights timm/resnet18.tv_in1k --learning-rate 0.0001 --size 128 --epochs 6 --freeze-norm",
    f"{DINOV2} --size 112 --layers 4 --epochs 3",
]
SCORES = """
SELECT p_lesion, labels[1] != 'N' AS is_lesion
FROM predictions p JOIN frames f ON p.dataset = f.dataset AND p.frame_key = f.frame_key
WHERE model = 'candidate' AND p.dataset = 'validation'
"""
MINUTES = "SELECT sum(seconds) / 60 AS minutes FROM training_epochs WHERE model = 'candidate'"
NEAR_OOD = """
version = 1
datasets.near = { images = "frames", normal = ["N"], split.rename = { validation = "test" } }
models.near = { weights = "candidate", dataset = "near" }
ood.near = { model = "near", tune = false, sets.near.splits = ["train", "test"] }
"""


def copy_frames(folder: Path) -> None:
    data = Path(os.environ["ENDOLAKE_TEST_DATA"]) / "crohnipi"
    with (data / "CrohnIPI_description.csv").open(encoding="utf-8-sig") as table:
        for row in csv.DictReader(table):
            if row["Label"] in [*KNOWN, STAND_IN] and row["Fold"] != "1":
                target = folder / ("validation" if row["Fold"] == "2" else "train") / row["Label"]
                target.mkdir(parents=True, exist_ok=True)
                shutil.copy2(data / "imgs" / row["Frame name"], target)


class Search:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder, frames = program, folder, folder / "frames"
        copy_frames(frames)
        self.endolake("ingest", frames, "--name", "crohnipi", "--normal", "N")
        self.endolake(
            "ingest", frames / "validation", "--name", "validation", "--normal", "N", "--split-all", "test"
        )

    def endolake(self, *arguments: str | Path) -> dict | list:
        return timed(self.program, *arguments, "--lake", self.folder / "lake", "--format", "json").json()

    def train(self, flags: str) -> str:
        """Returns the minutes that it took."""
        self.endolake("train", "--dataset", "crohnipi", "--name", "candidate", *f"{SHARED} {flags}".split())
        return f"{self.endolake('sql', MINUTES)[0]['minutes']:.0f}"

    def for_lesions(self, candidate: str) -> list[str]:
        minutes = self.train(candidate)
        self.endolake("infer", "--dataset", "validation", "--model", "candidate")
        rows = self.endolake("sql", SCORES)
        truth, scores = [row["is_lesion"] for row in rows], [row["p_lesion"] for row in rows]
        false_share, sensitivity, _ = roc_curve(truth, scores)
        figures = [roc_auc_score(truth, scores), sensitivity[false_share <= 0.05].max()]
        return [candidate, minutes, *map(percent, figures)]

    def for_near_ood(self, candidate: str) -> list[str]:
        minutes = self.train(f"{candidate} --classes {','.join(KNOWN)}")
        (self.folder / "near.toml").write_text(NEAR_OOD)
        results = self.endolake("run", self.folder / "near.toml")["ood"]["near"]["results"]
        best = sorted(results, key=lambda row: -row["auroc"])[:3]
        return [candidate, minutes, ", ".join(f"{row['detector']} {percent(row['auroc'])}" for row in best)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the endolake program")
    parser.add_argument(
        "--folder", type=Path, required=True, help="keeps the work, so that a second run resumes it"
    )
    parser.add_argument(
        "--for-lesions", action="append", default=[], help="flags of `train`; may be repeated"
    )
    parser.add_argument("--for-near-ood", action="append", default=[], help="the same")
    options = parser.parse_args()
    if not options.for_lesions + options.for_near_ood:
        options.for_lesions, options.for_near_ood = FOR_LESIONS, FOR_NEAR_OOD
    search = Search(options.program, options.folder)
    header = ["Candidate", "Minutes"]
    rows = [search.for_lesions(candidate) for candidate in options.for_lesions]
    print_table([*header, "AUROC", "Sensitivity at a specificity of 95"], rows)
    rows = [search.for_near_ood(candidate) for candidate in options.for_near_ood]
    print_table([*header, "The best detectors' AUROC"], rows)


if __name__ == "__main__":
    main()
