"""Prints the metrics of a Parquet file of predictions, from Polars and NumPy.

It is told that each video's rows stand together and in order, and that every frame is there.
"""

import json
import sys

import numpy as np
import polars as pl

BINS = 15


def ranking(p: np.ndarray, y: np.ndarray) -> dict[str, float]:
    lesions, normals = np.sort(p[y]), np.sort(p[~y])
    below, up_to = np.searchsorted(normals, lesions), np.searchsorted(normals, lesions, side="right")
    found = len(lesions) - np.searchsorted(lesions, lesions)
    return {
        "auroc": (below + up_to).mean() / 2 / len(normals),
        "auprc": (found / (found + len(normals) - below)).mean(),
    }


def of_frames(frames: pl.DataFrame) -> dict[str, float]:
    p, y, alert = pl.col("p"), pl.col("y"), pl.col("alert")
    h = -(p * (p + 1e-300).log() + (1 - p) * (1 - p + 1e-300).log()) / np.log(2)
    terms = frames.lazy().with_columns(h=h, wrong=y != alert, top=pl.max_horizontal(p, 1 - p))
    h, wrong = pl.col("h"), pl.col("wrong")

    def calibration(score: pl.Expr, truth: pl.Expr) -> pl.LazyFrame:
        gaps = terms.group_by(bin=(score * BINS).cast(pl.UInt8).clip(0, BINS - 1)).agg(
            gap=(score - truth).sum()
        )
        return gaps.select(pl.col("gap").abs().sum() / len(frames))

    sums = terms.select(
        tp=(y & alert).sum(),
        fp=(~y & alert).sum(),
        fn=(y & ~alert).sum(),
        brier=((p - y) ** 2).mean(),
        nll=-pl.when(y).then(p).otherwise(1 - p).clip(1e-15).log().mean(),
        uec=pl.corr(h, wrong.cast(pl.Float64)),
        uwds=((1 - h) * ~wrong).sum() / (1 - h).sum(),
    )
    sums, ece, top = pl.collect_all([sums, calibration(p, y), calibration(pl.col("top"), ~wrong)])
    found, n = sums.row(0, named=True), len(frames)
    tp, fp, fn = found["tp"], found["fp"], found["fn"]
    tn = n - tp - fp - fn
    return found | {
        "frames": n,
        "tn": tn,
        "accuracy": (tp + tn) / n,
        "precision": tp / (tp + fp),
        "recall": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "balanced_accuracy": (tp / (tp + fn) + tn / (tn + fp)) / 2,
        "review_fraction": (tp + fp) / n,
        "ece": ece.item(),
        "ece_top_label": top.item(),
    }


def of_segments(frames: pl.DataFrame) -> dict[str, float]:
    y, alert, row, n = pl.col("y"), pl.col("alert"), pl.col("index"), pl.col("n")
    changes = {name: pl.col(name).ne_missing(pl.col(name).shift()) for name in ("video_id", "y", "alert")}
    starts = changes["video_id"] | changes["y"] | (pl.col("frame_number").diff() > 1)
    runs = (
        frames.lazy().with_row_index().with_columns(starts=starts).filter(pl.col("starts") | changes["alert"])
    )
    runs = runs.with_columns(
        n=row.shift(-1, fill_value=len(frames)) - row, segment=pl.col("starts").cum_sum()
    )
    segments = runs.group_by("video_id", "segment", "y").agg(
        length=n.sum(),
        alerts=(n * alert).sum(),
        **{f"min_{least}": (alert & (n >= least)).sum() for least in (1, 2, 4, 8)},
        tji=1000 * (pl.len() - 1) / (n.sum() - 1),
        tdp=(n * alert).max() / n.sum(),
        fdl=row.filter(alert).min() - row.min(),
        fp_per_1000=1000 * (n * alert).sum() / n.sum(),
        fpd=(n * alert).sum() / alert.sum().clip(1),
    )
    segments = segments.with_columns(vrbi=pl.col("fp_per_1000") * pl.col("fpd")).collect()
    lesions, normals = segments.filter(y), segments.filter(~y)
    long_lesions, long_normals = (some.filter(pl.col("length") >= 30) for some in (lesions, normals))
    found = {
        "videos": segments["video_id"].n_unique(),
        "lesion_segments": len(long_lesions),
        "normal_segments": len(long_normals),
        "missed_segments": long_lesions["fdl"].null_count(),
        "lesion_sensitivity": (lesions["alerts"] > 0).mean(),
        "false_alarms": normals["min_1"].sum(),
        **{f"false_alarms_min_{least}": normals[f"min_{least}"].sum() for least in (2, 4, 8)},
    }
    for values in [*long_lesions["tji", "tdp", "fdl"], *long_normals["fp_per_1000", "fpd", "vrbi"]]:
        tail, worst = (10, values.min()) if values.name == "tdp" else (95, values.max())
        summary = {"mean": values.mean(), f"p{tail}": values.quantile(tail / 100, "linear"), "worst": worst}
        found |= {f"{values.name}_{name}": value for name, value in summary.items()}
    return found | {"false_alarms_per_video": found["false_alarms"] / found["videos"]}


def main() -> None:
    p = pl.col("p_lesion")
    columns = {"p": p, "y": pl.col("label") != "Normal", "alert": p >= 0.5}
    frames = pl.scan_parquet(sys.argv[1]).select("video_id", "frame_number", **columns).collect()
    print(
        json.dumps(
            of_frames(frames) | of_segments(frames) | ranking(frames["p"].to_numpy(), frames["y"].to_numpy())
        )
    )


if __name__ == "__main__":
    main()
