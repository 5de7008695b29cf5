"""How often the intervals miss the truth, and how wide they are, through the whole program.

Usage: python benches/intervals.py PROGRAM [TRIALS]

Each trial draws patients from a synthetic population, writes their frames, and runs `eval`, and for
a difference `compare`. The truth is the value on the whole population.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from common import print_table, timed
from patients import Patient, burden, frames, galar, rate, shortened, table

POPULATION = 4000
# By the count of patients: how often an interval may flatter, and how wide it may be.
LIMITS = {30: (0.08, 1.5), 80: (0.06, 1.35)}
HIGHER, LOWER = 0, 1


@dataclass(frozen=True)
class Row:
    title: str
    population: str
    metric: str
    better: int
    """Also the place of the end that flatters."""
    is_required: bool = True


ROWS = [
    Row("Sensitivity 0.95, correlation 0.03", "usual", "lesion_sensitivity", HIGHER),
    Row("Sensitivity 0.8, correlation 0.15", "uneven", "lesion_sensitivity", HIGHER),
    Row("Sensitivity, blind in 5% of patients", "blind", "lesion_sensitivity", HIGHER),
    Row("Specificity", "usual", "specificity", HIGHER),
    Row("False events, variation 0.7", "blind", "false_events_per_video", LOWER),
    Row("False events, variation 1.5", "uneven", "false_events_per_video", LOWER),
    Row("Reading minutes", "usual", "reading_minutes", LOWER),
    Row("`tji_mean`", "usual", "tji_mean", LOWER),
    Row("`auroc`", "usual", "auroc", HIGHER),
    Row("Difference in sensitivity, models alike", "alike", "lesion_sensitivity", HIGHER),
    Row("Difference in sensitivity, one worse", "worse", "lesion_sensitivity", HIGHER),
    Row("Difference in false events", "alike", "false_events_per_video", LOWER),
    Row("`patient_sensitivity`", "blind", "patient_sensitivity", HIGHER, False),
    Row("`sensitivity_in_top_100`", "usual", "sensitivity_in_top_100", HIGHER, False),
    Row("`sensitivity_at_16`", "usual", "sensitivity_at_16", HIGHER, False),
    Row("`recall`", "usual", "recall", HIGHER, False),
    Row("`event_ap_50`", "usual", "event_ap_50", HIGHER, False),
    Row("`tji_pooled`", "usual", "tji_pooled", LOWER, False),
    Row("`tji_p95`", "usual", "tji_p95", LOWER, False),
    Row("`brier`", "usual", "brier", LOWER, False),
    Row("Difference in `auroc`", "worse", "auroc", HIGHER, False),
    Row("Difference in `patient_sensitivity`", "worse", "patient_sensitivity", HIGHER, False),
]
CANDIDATES = ["alike", "worse"]
# A metric's value, the two ends of its interval, and the width that is held to the limit.
Results = dict[tuple[str, str], tuple[float, float, float, float]]
Population = dict[str, list[tuple[np.ndarray, np.ndarray]]]


def models(random: np.random.Generator, real: Patient) -> dict[str, Patient]:
    """One patient as each model sees them."""

    def found(share: float) -> np.ndarray:
        return random.random(len(real.lengths)) < share

    usual = replace(
        real,
        found=found(rate(random, 0.95, 0.03)),
        false_events=burden(random, 20, 1),
        blinking=rate(random, 0.05, 0.05),
        contrast=random.normal(1.5, 0.5),
    )
    baseline = replace(shortened(usual), false_events=burden(random, 3, 0.7))

    def changed(lost: float) -> Patient:
        return replace(
            baseline,
            found=np.where(usual.found, ~found(lost), found(0.2)),
            false_events=burden(random, 3, 0.7),
        )

    return {
        "usual": usual,
        "uneven": replace(
            baseline, found=found(rate(random, 0.8, 0.15)), false_events=burden(random, 3, 1.5)
        ),
        "blind": replace(baseline, found=usual.found & (random.random() > 0.05)),
        "baseline": baseline,
        "alike": changed(0.01),
        "worse": changed(rate(random, 0.08, 0.1)),
    }


def population(truth: Path) -> Population:
    random, real, by_model = np.random.default_rng(0), galar(truth), Population()
    for number in range(POPULATION):
        patient = models(random, real[number % len(real)])
        # The sides of a difference need the same frames.
        room = max(patient[name].false_events for name in ["baseline", *CANDIDATES])
        for name, own in patient.items():
            by_model.setdefault(name, []).append(frames(random, own, room))
    return by_model


def trial(program: str, videos: Population, picks: np.ndarray, *flags: str) -> Results:
    results = Results()
    with tempfile.TemporaryDirectory() as folder:
        for name, own in videos.items():
            file = Path(folder, f"{name}.parquet")
            pq.write_table(table([own[pick] for pick in picks]), file, compression="none")
            stored = ["--lake", f"{folder}/lake", "--format", "json"]
            if name == "baseline" or name in CANDIDATES:
                timed(program, "eval", file, "--name", name, "--bootstrap", "0", *stored)
            if name in CANDIDATES:
                for row in timed(program, "compare", "baseline", name, *stored, *flags).json()["metrics"]:
                    low, high = (np.nan if end is None else end for end in (row["low"], row["high"]))
                    results[name, row["metric"]] = (row["delta"], low, high, high - low)
            elif name != "baseline":
                found = timed(program, "eval", file, "--format", "json", *flags).json()
                for metric, value in found["metrics"].items():
                    low, high = found["intervals"].get(metric, (np.nan, np.nan))
                    results[name, metric] = (value, low, high, high - low)
                # The count of lesions found has the same interval, but for the allowance for a blind patient.
                width = results[name, "lesions_found"][3] / found["metrics"]["lesions"]
                results[name, "lesion_sensitivity"] = (*results[name, "lesion_sensitivity"][:3], width)
    return results


def measured(row: Row, truth: Results, trials: list[Results]) -> tuple[float, float]:
    """How often the truth is beyond the flattering end; the median width over the values' central 95%."""
    key = (row.population, row.metric)
    values, low, high, width = np.array([results[key] for results in trials], float).T
    assert not np.isnan(width).any(), f"{row.title} had no interval in some trial"
    flatters = truth[key][0] < low if row.better == HIGHER else truth[key][0] > high
    return flatters.mean(), np.median(width) / np.diff(np.quantile(values, [0.025, 0.975]))[0]


def main() -> None:
    program, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    videos = population(Path(os.environ["ENDOLAKE_TEST_DATA"], "galar/truth.json.gz"))
    truth = trial(program, videos, np.arange(POPULATION), "--bootstrap", "0")
    cells, missed = [[row.title if row.is_required else f"{row.title} (no limit)"] for row in ROWS], []
    # Each trial is short, so whole trials fill the cores better than one trial's threads do.
    os.environ["RAYON_NUM_THREADS"] = "1"
    for patients, limits in LIMITS.items():
        samples = np.random.default_rng(patients).integers(POPULATION, size=(count, patients))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            trials = list(pool.map(lambda picks: trial(program, videos, picks), samples))
        for row, own in zip(ROWS, cells, strict=True):
            flatters, width = measured(row, truth, trials)
            own += [f"{flatters:.1%}", f"{width:.2f}"]
            if row.is_required and (flatters > limits[0] or width > limits[1]):
                missed.append(f"{row.title}, with {patients} patients")
    header = [
        "",
        *(f"{title}, {patients} patients" for patients in LIMITS for title in ("Flatters", "Width")),
    ]
    print_table(
        header,
        [
            *cells,
            ["Limit", *(text for often, wide in LIMITS.values() for text in (f"{often:.0%}", f"{wide}"))],
        ],
    )
    if missed:
        sys.exit("Over a limit: " + "; ".join(missed))


if __name__ == "__main__":
    main()
