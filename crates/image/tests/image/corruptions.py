"""Writes pictures into the given folder, with what NumPy and Pillow make of each under every stress.

It follows the definitions in docs/failures.md. `cases.json` lists the files, and each picture's quality.
"""

import io
import json
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

WORD = (1 << 64) - 1


def splitmix(state: int) -> Iterator[int]:
    while True:
        state = (state + 0x9E3779B97F4A7C15) & WORD
        bits = ((state ^ state >> 30) * 0xBF58476D1CE4E5B9) & WORD
        bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & WORD
        yield bits ^ bits >> 31


def uniform(bits: Iterator[int]) -> float:
    return (next(bits) >> 11) / 2**53


def nearest(number: float) -> int:
    return int(math.copysign(math.floor(abs(number) + 0.5), number))


def mean_of_shifts(pixels: np.ndarray, shifts: list[tuple[int, int]]) -> np.ndarray:
    height, width, _ = pixels.shape
    reach = max(abs(part) for shift in shifts for part in shift)
    padded = np.pad(pixels, ((reach, reach), (reach, reach), (0, 0)), mode="edge")
    return np.mean([padded[reach + y :, reach + x :][:height, :width] for x, y in shifts], axis=0)


def motion_blur(pixels: np.ndarray, strength: int, bits: Iterator[int]) -> np.ndarray:
    reach = nearest([2, 5, 10][strength - 1] / 100 * min(pixels.shape[:2]) / 2)
    angle = math.tau * uniform(bits)
    steps = range(-reach, reach + 1)
    return mean_of_shifts(
        pixels, [(nearest(t * math.cos(angle)), nearest(t * math.sin(angle))) for t in steps]
    )


def defocus(pixels: np.ndarray, strength: int, _: Iterator[int]) -> np.ndarray:
    radius = [0.5, 1, 2][strength - 1] / 100 * min(pixels.shape[:2])
    square = [(x, y) for x in range(-20, 21) for y in range(-20, 21)]
    return mean_of_shifts(pixels, [(x, y) for x, y in square if math.hypot(x, y) <= radius])


def low_light(pixels: np.ndarray, strength: int, bits: Iterator[int]) -> np.ndarray:
    gain, deviation = [(0.6, 2), (0.4, 3), (0.25, 4)][strength - 1]
    hashes = np.arange(pixels.size, dtype=np.uint32) + np.uint32(next(bits) % 2**32)
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
        hashes = (hashes ^ hashes >> np.uint32(shift)) * np.uint32(factor)
    sums = hashes.view(np.uint8).reshape(*pixels.shape, 4).sum(-1, dtype=np.float64)
    return gain * pixels + deviation * (sums - 4 * 127.5) / math.sqrt(4 * (256**2 - 1) / 12)


def colour_cast(pixels: np.ndarray, strength: int, bits: Iterator[int]) -> np.ndarray:
    return pixels * (1 + strength / 10 * np.cos(math.tau * (uniform(bits) - np.arange(3) / 3)))


def debris(pixels: np.ndarray, strength: int, bits: Iterator[int]) -> np.ndarray:
    height, width, _ = pixels.shape
    y, x = np.mgrid[:height, :width] + 0.5
    patch = (150, 135, 45), (0.06, 0.14), ([0.6, 1], [0.85, 0])
    bubble = (245, 240, 225), (0.03, 0.08), ([0.7, 0.85, 1], [0, 0.6, 0])
    for colour, radii, profile in [patch, bubble, bubble] * [3, 6, 12][strength - 1]:
        distance = np.hypot(x - uniform(bits) * width, y - uniform(bits) * height)
        radius = np.interp(uniform(bits), [0, 1], radii) * min(width, height)
        opacity = np.interp(distance / radius, *profile)[..., None]
        pixels = (1 - opacity) * pixels + opacity * colour
    return pixels


def compression(pixels: np.ndarray, strength: int, _: Iterator[int]) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=[50, 25, 10][strength - 1])
    return np.asarray(Image.open(file))


def rotation(pixels: np.ndarray, strength: int, bits: Iterator[int]) -> np.ndarray:
    first = uniform(bits)
    if strength == 1:
        return pixels[:, ::-1] if first < 0.5 else pixels[::-1]
    if strength == 3 and first < 0.5:
        pixels = pixels[:, ::-1]
    degrees = 90 * (1 + int(3 * first)) if strength == 2 else 360 * uniform(bits)
    return np.asarray(Image.fromarray(pixels).rotate(degrees, Image.Resampling.BILINEAR))


def quality(image: Image.Image) -> list[float]:
    left, top = (side * 15 // 100 for side in image.size)
    middle = image.crop((left, top, image.width - left, image.height - top))
    grey = np.asarray(middle.convert("L"), np.float64)
    laplacian = np.diff(grey, 2, axis=0)[:, 1:-1] + np.diff(grey, 2, axis=1)[1:-1]
    return [grey.mean() / 255, math.sqrt((laplacian**2).mean()), (np.asarray(middle) >= 200).all(-1).mean()]


def main(folder: Path) -> None:
    data = Path(os.environ["ENDOLAKE_TEST_DATA"])
    real = [
        min(data.glob(pattern)) for pattern in ["kvasir-capsule/frames/Normal*/*.jpg", "crohnipi/imgs/*.jpg"]
    ]
    pictures = [Image.open(path).convert("RGB") for path in real]
    noise = np.random.default_rng(0).integers(0, 256, (131, 178, 3), np.uint8)
    pictures += [pictures[0].crop((0, 10, 203, 327)), Image.fromarray(noise)]
    corruptions = [motion_blur, defocus, low_light, colour_cast, debris, compression, rotation]
    cases = []
    for number, picture in enumerate(pictures):
        picture.save(folder / f"{number}.png")
        stressed = []
        for seed in [number, 100 + number, WORD - number]:
            for place, corrupt in enumerate(corruptions):
                for strength in [1, 2, 3]:
                    pixels = corrupt(np.asarray(picture), strength, splitmix(seed + place))
                    name = f"{number}-{len(stressed)}.rgb"
                    (folder / name).write_bytes(pixels.round().clip(0, 255).astype(np.uint8).tobytes())
                    stressed.append([f"{corrupt.__name__}:{strength}", seed, name])
        cases.append([f"{number}.png", quality(picture), stressed])
    (folder / "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
