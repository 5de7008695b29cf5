"""Writes synthetic predictions. Usage: python benches/predictions.py FILE VIDEOS"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CLASSES = ["Normal", "Angiectasia", "Blood", "Erosion", "Polyp", "Ulcer"]
# 117 such videos have about as many frames as Kvasir-Capsule.
FRAMES_A_VIDEO = 40_526


def synthetic_video(random: np.random.Generator, name: str, frames: int) -> pa.Table:
    """Long normal stretches and short lesions, scored with noise that drifts from frame to frame."""
    stretches = frames // 100 + 2
    is_lesion = np.arange(stretches) % 2 == 1
    lengths = random.geometric(np.where(is_lesion, 1 / 60, 1 / 900))
    lengths[-1] += frames
    classes = np.where(is_lesion, random.integers(1, len(CLASSES), stretches), 0)
    label = np.repeat(classes, lengths)[:frames].astype(np.int32)

    drift = np.convolve(random.normal(size=frames + 8), np.ones(9) / 3, mode="valid")
    logit = np.where(label > 0, 2.5, -4.0) + random.normal(0, 0.5) + 1.2 * drift
    logit += random.normal(size=frames)
    return pa.table(
        {
            "video_id": pa.repeat(name, frames),
            "frame_number": np.arange(frames),
            "label": pa.array(CLASSES).take(label),
            "p_lesion": 1 / (1 + np.exp(-logit)),
        }
    )


def main() -> None:
    random = np.random.default_rng(0)
    # The names do not sort as the file does, as with most real ones.
    videos = [synthetic_video(random, f"video{index}", FRAMES_A_VIDEO) for index in range(int(sys.argv[2]))]
    pq.write_table(pa.concat_tables(videos), sys.argv[1], compression="zstd")


if __name__ == "__main__":
    main()
