from pathlib import Path

import endolake
import imageio_ffmpeg
import numpy as np
import pandas as pd
import pytest
from PIL import Image


@pytest.fixture
def images():
    """A video of five images, of which the last two are larger and the very last has no label."""
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (height, 12, 3), np.uint8) for height in (8, 8, 8, 10, 10)]
    Path("images").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"images/a_{number}.png")
    metadata = {
        "filename": [f"a_{number}.png" for number in range(5)],
        "label": ["Normal", "Normal", "Polyp", "Polyp", None],
        "site": "north",
        # A clinical score, which must not be taken for the model's.
        "score": [1, 1, 0, 0, 0],
    }
    endolake.ingest("images", pd.DataFrame(metadata), name="d", split_all="test")
    return images


def test_batches_have_the_images_own_pixels_and_their_keys(images):
    batches = list(endolake.frames("d", batch_size=2))
    assert [len(batch) for batch in batches] == [2, 1, 1, 1]
    for found, image in zip([pixels for batch in batches for pixels in batch.pixels], images, strict=True):
        np.testing.assert_array_equal(found, image)
    assert batches[0].pixels.flags.writeable
    assert batches[1].keys.to_pylist() == [
        {
            "video_id": "a",
            "frame_number": 2,
            "path": "a_2.png",
            "split": "test",
            "labels": ["Polyp"],
            "site": "north",
        }
    ]


@pytest.mark.parametrize("shape", [lambda p: p, lambda p: p[:, None], lambda p: np.stack([1 - p, p], 1)])
def test_resized_as_by_pillow_then_scored(images, shape):
    [batch] = endolake.frames("d", size="6x4")
    expected = [Image.fromarray(image).resize((6, 4), Image.BILINEAR) for image in images]
    np.testing.assert_array_equal(batch.pixels, expected)
    scores = shape(np.array([0.1, 0.2, 0.8, 0.9, 0.9]))
    metrics = endolake.evaluate([batch.scored(scores)], classes=["Normal", "Polyp"], bootstrap=0).metrics
    assert (metrics["frames"], metrics["auroc"], metrics["fp"]) == (4, 1, 0)


def test_a_stress_is_steady_along_a_video_and_quality_is_of_what_is_given(images):
    def given(**settings):
        [batch] = endolake.frames("d", size=12, **settings)
        return batch

    clean = given()
    np.testing.assert_array_equal(given(stress="debris:0").pixels, clean.pixels)
    casts = [given(stress="colour_cast:3", seed=seed).pixels.mean((1, 2)) for seed in (1, 2)]
    gains = casts / clean.pixels.mean((1, 2))
    assert np.ptp(gains, axis=1).max() < 0.1 < np.abs(gains[0] - gains[1]).max()

    dark = given(stress="low_light:3", quality=True)
    greys = [np.asarray(Image.fromarray(pixels).convert("L"))[1:11, 1:11] for pixels in dark.pixels]
    np.testing.assert_allclose(dark.keys["brightness"], np.mean(greys, (1, 2)) / 255, atol=1e-6)
    assert dark.pixels.mean() == pytest.approx(clean.pixels.mean() / 4, abs=1)
    scored = dark.scored(np.array([0.1, 0.2, 0.8, 0.9, 0.9]))
    result = endolake.evaluate([scored], by="brightness:0.5", bootstrap=0)
    groups = result.groups.to_pandas().query("group_by == 'brightness:0.5'")
    assert groups[["group_value", "frames"]].values.tolist() == [["<0.5", 4]]


def test_stress_gives_a_table_of_paired_figures():
    for video, frame in np.ndindex(4, 6):
        folder = Path("images", "Polyp" if frame > 2 else "Normal")
        folder.mkdir(parents=True, exist_ok=True)
        # At a quarter of the light, a polyp has the colour of a normal frame.
        colour = tuple(value * (4 if frame > 2 else 1) for value in (60, 30 + video, 20 + frame % 3))
        Image.new("RGB", (16, 16), colour).save(folder / f"v{video}_{frame}.png")
    Path("pipeline.toml").write_text(
        'version = 1\n[datasets.d]\nimages = "images"\nallow_leakage = true\n'
        'split = { by = "video", validation = 0.25, test = 0.25 }\n'
        '[models.m]\ndataset = "d"\nsize = 16\ntrain = { layers = "head" }\n'
    )
    endolake.run()
    result = endolake.stress(
        "d", "m", corruptions=["low_light:0", "low_light:3"], gates="recall[stress=*]>=0.5"
    )
    recalls = result.stress.to_pandas().query("metric == 'recall' and group_by.isna()")
    assert recalls[["stress", "clean", "delta"]].values.tolist() == [
        ["low_light:0", 1, 0],
        ["low_light:3", 1, -1],
    ]
    assert result.verdict == "fail" and "Stress tests" in repr(result)


def test_a_lost_image_is_an_error_and_not_an_early_end(images):
    Path("images/a_3.png").unlink()
    batches = endolake.frames("d", batch_size=1)
    assert len([next(batches) for _ in range(3)]) == 3
    with pytest.raises(endolake.Error, match="image is gone"):
        next(batches)
    with pytest.raises(endolake.Error, match="no split `tset`.*test"):
        next(endolake.frames("d", split="tset"))


def test_videos_and_stills_together(images):
    video = imageio_ffmpeg.write_frames("clip.mp4", (16, 16), quality=10)
    video.send(None)
    for grey in (20, 120, 220):
        video.send(np.full((16, 16, 3), grey, np.uint8))
    video.close()
    Path("stills/Polyp").mkdir(parents=True)
    Image.new("RGB", (16, 16), (240, 240, 240)).save("stills/Polyp/one.png")
    endolake.ingest("clip.mp4", "stills", name="mixed", unlabelled="normal", split_all="test")

    batches = list(endolake.frames("mixed"))
    greys = [batch.pixels.mean((1, 2, 3)) for batch in batches]
    np.testing.assert_allclose(np.concatenate(greys), [20, 120, 220, 240], atol=2)
    result = endolake.evaluate([batch.scored(grey / 255) for batch, grey in zip(batches, greys, strict=True)])
    assert [result.metrics[name] for name in ("videos", "tp", "fp", "tn")] == [1, 1, 1, 2]
    scored = [batch.scored(grey / 255) for batch, grey in zip(batches, greys, strict=True)]
    result = endolake.evaluate(scored, "mixed")
    assert [result.metrics[name] for name in ("videos", "tp", "fp", "tn")] == [1, 1, 1, 2]
    assert result.checks == []


def test_a_dataset_as_labels_shows_the_frames_that_were_not_scored(images):
    scored = [batch.scored([0.9] * len(batch)) for batch in endolake.frames("d", batch_size=2)]
    videos = pd.DataFrame({"video_id": ["a"], "device": ["old"]})
    videos.to_csv("videos.csv", index=False)
    for labels in (["d", videos], ["videos.csv", "d"]):
        result = endolake.evaluate(scored[:2], labels, by="device", lake=".endolake")
        assert [result.metrics[name] for name in ("tp", "fp", "unscored_frames")] == [1, 2, 1]
        assert result.groups["group_value"].to_pylist()[0] == "old"
    assert endolake.inspect(scored, "d").json["counts"]["labelled"] == 4


def test_a_still_of_a_dataset_stays_one_though_it_is_named_like_a_frame():
    for path, grey in (("images/one/f1.png", 10), ("images/one/f2.png", 200), ("images/other_7.png", 250)):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (grey,) * 3).save(path)
    labels = pd.DataFrame({"path": ["one/f1.png", "one/f2.png", "other_7.png"], "label": [0, 1, 1]})
    endolake.ingest("images", labels, name="d", name_pattern=r"(?<video>one)/f(?<frame>\d)", split_all="test")
    scored = [batch.scored(batch.pixels.mean((1, 2, 3)) / 255) for batch in endolake.frames("d")]
    result = endolake.evaluate(scored, "d")
    assert [result.metrics[name] for name in ("videos", "tp", "fp", "tn")] == [1, 2, 0, 1]


def test_a_dataset_as_labels_has_the_lesion_between_its_sampled_frames():
    video = imageio_ffmpeg.write_frames("clip.mp4", (16, 16), quality=10)
    video.send(None)
    for grey in range(12):
        video.send(np.full((16, 16, 3), 20 * grey, np.uint8))
    video.close()
    lesions = pd.DataFrame({"video": "clip", "start_frame": [1, 7], "end_frame": [2, 9], "label": "Polyp"})
    endolake.ingest("clip.mp4", lesions, name="d", every=4, unlabelled="normal", split_all="test")
    [batch] = endolake.frames("d")
    metrics = endolake.evaluate([batch.scored([0.1, 0.1, 0.9])], "d").metrics
    assert [metrics[name] for name in ("tp", "tn", "lesions", "lesions_found")] == [1, 2, 2, 1]
