"""Writes a real frame in many formats into the given folder, each with the RGB bytes that Pillow
reads from it, and what Pillow makes of many resizes."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

FILTERS = ["nearest", "bilinear", "bicubic", "lanczos"]


def main(folder: Path) -> None:
    frames = Path(os.environ["ENDOLAKE_TEST_DATA"]) / "kvasir-capsule" / "frames"
    for left_by_earlier_run in list(folder.iterdir()):
        left_by_earlier_run.unlink()
    shutil.copyfile(min(frames.glob("Normal*/*.jpg")), folder / "frame.jpg")
    frame = Image.open(folder / "frame.jpg").convert("RGB")
    odd = frame.crop((100, 100, 171, 153))
    for name in ["1.png", "L.png", "LA.png", "P.png", "RGBA.png", "L.jpg", "CMYK.jpg"]:
        odd.convert(Path(name).stem).save(folder / name)
    odd.save(folder / "progressive.jpg", progressive=True, subsampling=0)
    for path in list(folder.iterdir()):
        (folder / f"{path.name}.rgb").write_bytes(Image.open(path).convert("RGB").tobytes())

    # Pillow clips 16-bit grey instead of scaling it, so the expected bytes are those it was made from.
    grey = odd.convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 256 + 77).save(folder / "16-bit.png")
    (folder / "16-bit.png.rgb").write_bytes(grey.convert("RGB").tobytes())

    resizes = [resized(frame, (224, 224), (224, 224), name) for name in FILTERS]
    rng = np.random.default_rng(0)
    for _ in range(400):
        # Black and white noise, so that the filters overshoot.
        noise = rng.choice(np.array([0, 255, 90], np.uint8), (*rng.integers(1, 70, 2), 3))
        size = rng.integers(1, 70, 2)
        crop = rng.integers(1, size + 1)
        resizes.append(resized(Image.fromarray(noise), size.tolist(), crop.tolist(), rng.choice(FILTERS)))
    (folder / "resizes.json").write_text(json.dumps(resizes))


def resized(image: Image.Image, size: Sequence[int], crop: Sequence[int], name: str) -> list:
    left, top = (round((whole - kept) / 2) for whole, kept in zip(size, crop, strict=True))
    result = image.resize(size, Image.Resampling[name.upper()]).crop(
        (left, top, left + crop[0], top + crop[1])
    )
    return [image.size, list(image.tobytes()), size, crop, name, list(result.tobytes())]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
