"""Draws labelled synthetic videos on which a frame classifier flickers.

A lesion is a faint red or pale spot that drifts, fades and slips behind bubbles. Normal stretches have
reddish folds that last a few frames. Light, blur and noise change from one frame to the next.
"""

from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 32
LESIONS_A_VIDEO = 2
VIDEOS = {"train": 16, "validation": 12, "test": 24}
COLOURS = {"Bleeding": (150, 15, 25), "Ulcer": (240, 228, 175)}
BUBBLE = (205, 175, 120)

X, Y = np.meshgrid(*2 * [np.linspace(-1, 1, SIDE)])


def paint(image: np.ndarray, distance: np.ndarray, colour: tuple[int, ...], opacity: float) -> None:
    """`distance` is 1 at the shape's edge."""
    image += (opacity * np.clip(3 * (1 - distance), 0, 1))[..., None] * (np.array(colour) - image)


def video(random: np.random.Generator) -> list[tuple[str, np.ndarray]]:
    mucosa = np.array([200, 120, 90]) + random.uniform(-12, 12, 3)
    angle, phase, frames = random.uniform(0, 2 * np.pi), 0.0, []
    stretches = [name for _ in range(LESIONS_A_VIDEO) for name in ("Normal", random.choice(list(COLOURS)))]
    for name in stretches:
        centre, radius, strength = (
            random.uniform(-0.5, 0.5, 2),
            random.uniform(0.3, 0.5),
            random.uniform(0.35, 0.6),
        )
        fade, fold_frames = 0.0, 0
        for _ in range(random.integers(80, 120) if name == "Normal" else random.integers(35, 60)):
            angle, phase = angle + random.normal(0, 0.1), phase + random.uniform(0, 0.5)
            centre = np.clip(centre + random.normal(0, 0.08, 2), -0.7, 0.7)
            fade = 0.6 * fade + random.normal(0, 0.25)
            along, across = X * np.cos(angle) + Y * np.sin(angle), Y * np.cos(angle) - X * np.sin(angle)
            image = np.tile(mucosa, (SIDE, SIDE, 1))
            fold_frames = random.integers(3, 9) if random.random() < 0.02 else max(fold_frames - 1, 0)
            if fold_frames:
                paint(
                    image,
                    np.hypot((along - centre[0]) / 0.2, across / 0.8),
                    COLOURS["Bleeding"],
                    random.uniform(0.1, 0.4),
                )
            if name != "Normal":
                spot = np.hypot(X - centre[0], Y - centre[1]) / radius
                paint(image, spot, COLOURS[name], float(np.clip(strength * (1 + fade), 0, 1)))
            if random.random() < 0.15:
                x, y = random.uniform(-0.6, 0.6, 2)
                paint(image, np.hypot(X - x, Y - y) / 0.6, BUBBLE, random.uniform(0.5, 0.9))
            light = random.uniform(0.7, 1.0) + 0.1 * np.sin(7 * along + 1.5 * np.sin(3 * across) + phase)
            light = (light + random.normal(0, 0.1) * X + random.normal(0, 0.1) * Y) * (
                1 - 0.25 * (X**2 + Y**2)
            )
            image = image * light[..., None] * random.normal(1, 0.03, 3)
            if random.random() < 0.2:
                image = sum(np.roll(image, shift, axis=1) for shift in range(-2, 3)) / 5
            frames.append((name, np.clip(image + random.normal(0, 6, image.shape), 0, 255).astype(np.uint8)))
    return frames


def write(folder: Path) -> None:
    """As <split>/<class>/<video>_<frame>.png."""
    for index, (split, count) in enumerate(VIDEOS.items()):
        for number in range(count):
            for frame, (name, pixels) in enumerate(video(np.random.default_rng([index, number]))):
                path = folder / split / name / f"{split}{number}_{frame}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(path)
