"""Runs pipelines/crohn-ood.toml on the real frames in ENDOLAKE_TEST_DATA, and prints its tables.

Fails unless the best detector reaches an AUROC of 0.85, as a mean over the seeds, on all the held-out frames.
"""

import math
import statistics
import sys
from collections import defaultdict

from common import print_table
from crohn import run
from training import percent

LEAST_AUROC, HELD_OUT, SEEDS = 0.85, 279, 3
METHODS = ["plain", "mixup", "long-tail", "endoood"]


def mean(seeds: list[dict], metric: str) -> float:
    return statistics.mean(row[metric] for row in seeds)


def with_interval(seeds: list[dict]) -> str:
    """The mean AUROC, and Hanley and McNeil's 95% interval. Seeds share frames, so do not narrow it."""
    area, known, unknown = mean(seeds, "auroc"), seeds[0]["n_id"], seeds[0]["n_ood"]
    two_unknown, two_known = area / (2 - area) - area**2, 2 * area**2 / (1 + area) - area**2
    variance = (area * (1 - area) + (unknown - 1) * two_unknown + (known - 1) * two_known) / (known * unknown)
    margin = 1.96 * math.sqrt(variance)
    return f"{100 * area:.1f} ({100 * (area - margin):.1f} to {100 * (area + margin):.1f})"


def by_seed(seeds: list[dict], metric: str) -> str:
    return f"{100 * mean(seeds, metric):.1f} ({', '.join(f'{100 * row[metric]:.1f}' for row in seeds)})"


def main() -> None:
    results: dict[tuple[str, str], list[dict]] = defaultdict(list)
    for name, benchmark in run(__doc__, "crohn-ood.toml")[1]["ood"].items():
        for row in benchmark["results"]:
            results[name.split(",")[0], row["detector"]].append(row)
    assert all([row["n_ood"] for row in seeds] == [HELD_OUT] * SEEDS for seeds in results.values())

    ranked = sorted(results, key=lambda key: -mean(results[key], "auroc"))
    detectors = dict.fromkeys(detector for _, detector in ranked)
    rows = [
        [f"`{name}`", *(with_interval(results[method, name]) for method in METHODS)] for name in detectors
    ]
    print_table(["Detector", *METHODS], rows)
    metrics = ["id_accuracy", "auroc", "fpr95_ood"]
    rows = [[method, *(by_seed(results[method, "vim"], metric) for metric in metrics)] for method in METHODS]
    print_table(["Training", "Accuracy", "ViM auroc", "ViM fpr95_ood"], rows)
    best = mean(results[ranked[0]], "auroc")
    if best < LEAST_AUROC:
        sys.exit(f"The best AUROC is {percent(best)}, and it must be {percent(LEAST_AUROC)}")


if __name__ == "__main__":
    main()
