"""`pointing_accuracy` of the two bleeding pipelines' heads, on WCEBleedGen's real boxes. It has no target."""

import argparse
import os
import tempfile
from pathlib import Path

from common import print_table, timed

PIPELINES = Path(__file__).parent.parent / "pipelines"
DATA = Path(os.environ["ENDOLAKE_TEST_DATA"]).resolve()
MODELS = {"bleeding.toml": "bleeding", "bleeding-dinov2.toml": "dinov2"}


def measure(program: Path, lake: Path, pipeline: str, model: str) -> list[str]:
    """The dataset is the pipeline's own, with the boxes added."""
    settings = [
        f"datasets.wcebleedgen.images={DATA / 'wcebleedgen'}",
        f"datasets.wcebleedgen.metadata={DATA / 'wcebleedgen-boxes/truth'}",
        "datasets.wcebleedgen.synonym={ 0 = 'bleeding', normal = 'non-bleeding' }",
    ]
    if model == "bleeding":
        settings += [
            f"datasets.kvasir.images={DATA / 'kvasir-capsule/frames'}",
            "datasets.kvasir.lesion=['Polyp']",
        ]
    timed(program, "run", PIPELINES / pipeline, "--lake", lake, *(f"--set={setting}" for setting in settings))
    judged = ["--dataset=wcebleedgen", f"--model={model}", "--heat-maps", "--format=json"]
    run = timed(program, "eval", *judged, "--lake", lake)
    metrics, intervals = run.json()["metrics"], run.json()["intervals"]
    low, high = intervals["pointing_accuracy"]
    return [
        pipeline,
        f"{metrics['auroc']:.3f}",
        f"{metrics['tp']:.0f}",
        f"{metrics['pointing_accuracy']:.2f} ({low:.2f} to {high:.2f})",
        f"{metrics['pointing_chance']:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build")
    parser.add_argument(
        "--lake", type=Path, help="keep the results there, to look at them with `endolake view`"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        lake = arguments.lake or Path(folder)
        rows = [measure(arguments.program, lake, *entry) for entry in MODELS.items()]
    header = ["Pipeline", "AUROC", "Alerting lesion frames", "pointing_accuracy", "By chance"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
