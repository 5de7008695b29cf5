"""Writes 3.5 million synthetic predictions with columns to search. Usage: described_frames.py FILE

False alerts are planted on the dark frames of the colon.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

VIDEOS, FRAMES_A_VIDEO = 80, 43_750
ORGANS = ["stomach", "small intestine", "colon"]


def synthetic_video(random: np.random.Generator, name: str) -> pa.Table:
    frames = FRAMES_A_VIDEO

    def drifting(mean: float, spread: float) -> np.ndarray:
        noise = np.convolve(random.normal(size=frames + 8), np.ones(9) / 3, mode="valid")
        return np.abs(mean + spread * (noise + random.normal(0, 0.3))).round(4)

    organ = np.searchsorted(np.sort(random.integers(2000, frames - 2000, 2)), np.arange(frames))
    is_lesion = np.repeat(random.random(frames // 25) < 0.03, 25)
    brightness = drifting(0.45, 0.12)
    logit = np.where(is_lesion, 2.0, -4.0) + random.normal(0, 0.5) + 1.5 * random.normal(size=frames)
    logit += 3 * ((organ == 2) & (brightness < 0.35) & ~is_lesion)
    labels = pa.array(ORGANS + [f"{own} + ulcer" for own in ORGANS]).take(organ + 3 * is_lesion)
    return pa.table(
        {
            "video_id": pa.repeat(name, frames),
            "frame_number": np.arange(frames),
            "label": labels,
            "p_lesion": 1 / (1 + np.exp(-logit)),
            "site": pa.repeat(f"site {random.integers(6)}", frames),
            "device": pa.repeat(f"model {random.integers(3)}", frames),
            "age": pa.repeat(int(random.integers(20, 90)), frames),
            "brightness": brightness,
            "sharpness": drifting(5, 1.5),
            "glare": drifting(0, 0.01),
            "look": pa.array([f"cluster {number}" for number in range(16)]).take(
                random.integers(0, 16, frames)
            ),
        }
    )


def main() -> None:
    random = np.random.default_rng(0)
    videos = [synthetic_video(random, f"video{index}") for index in range(VIDEOS)]
    pq.write_table(pa.concat_tables(videos), sys.argv[1], compression="zstd")


if __name__ == "__main__":
    main()
