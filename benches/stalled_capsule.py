"""One synthetic scene under fresh noise, in two splits. Usage: python stalled_capsule.py FOLDER FRAMES"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 32
NOISE = 2.0


def main() -> None:
    random = np.random.default_rng(0)
    scene = random.uniform(60, 200, (SIDE, SIDE, 3))
    for split in ("train", "test"):
        folder = Path(sys.argv[1], split, "Normal")
        folder.mkdir(parents=True)
        for index in range(int(sys.argv[2]) // 2):
            pixels = (scene + random.normal(0, NOISE, scene.shape)).round().astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{index}.png")


if __name__ == "__main__":
    main()
