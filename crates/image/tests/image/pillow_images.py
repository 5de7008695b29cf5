"""Writes a real frame in many formats into the given folder, each with the RGB bytes that Pillow
reads from it."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image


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

    for width, height in [(224, 224), (61, 400)]:
        resized = frame.resize((width, height), Image.Resampling.BILINEAR)
        (folder / f"{width}x{height}.rgb").write_bytes(resized.tobytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
