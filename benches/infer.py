"""`endolake infer`, JPEG files to Parquet, against Pillow + ONNX Runtime + pyarrow; and its peak memory.

Fails unless it is 1.25 times as fast as the faster peer, and its memory is under 1 GiB and flat at ten times
the frames.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import Timed, timed

MODEL = "timm/resnet18.a1_in1k"
SIDE = 224
BATCH = 16
FRAMES_A_VIDEO = 250
LEAST_RATIO, MOST_MIB, MOST_GROWTH = 1.25, 1024, 1.25


def this_script(*arguments: str | Path) -> Timed:
    # A child's peak memory starts from its parent's, so the heavy imports stay out of this process.
    return timed(sys.executable, __file__, *arguments)


def export(folder: Path, model: str = MODEL) -> None:
    """Writes the same weights as safetensors, and as ONNX with the features as a second output."""
    import timm
    import torch
    from safetensors.torch import save_file

    class Network(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = timm.create_model(f"hf_hub:{model}", pretrained=True)

        def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            features = self.net.forward_head(self.net.forward_features(images), pre_logits=True)
            return features, self.net.get_classifier()(features)

    torch.manual_seed(0)
    network = Network()
    # Kvasir-Capsule's count of classes, so that the output is as wide as in real use.
    network.net.reset_classifier(14)
    network.eval()
    save_file(network.net.state_dict(), folder / "net.safetensors")
    example = (torch.zeros(BATCH, 3, SIDE, SIDE),)
    torch.onnx.export(network, example, folder / "net.onnx", dynamic_shapes=({0: "batch"},), verbose=False)


def peer(folder: Path, images: Path, sessions: int) -> None:
    """One session on all cores with decoding beside it, or one single-threaded stream a core."""
    import numpy as np
    import onnxruntime
    import pyarrow as pa
    import pyarrow.parquet as pq
    from PIL import Image

    cores = len(os.sched_getaffinity(0))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores // sessions
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(folder / "net.onnx", options)
    std = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
    scale, shift = 1 / (255 * std), np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1) / std

    def load(paths: list[Path]) -> np.ndarray:
        resized = [Image.open(path).convert("RGB").resize((SIDE, SIDE), Image.BILINEAR) for path in paths]
        pixels = np.stack(resized).transpose(0, 3, 1, 2).astype(np.float32, order="C")
        pixels *= scale
        pixels -= shift
        return pixels

    def infer(paths: list[Path], pixels: np.ndarray) -> pa.Table:
        features, logits = session.run(None, {session.get_inputs()[0].name: pixels})
        odds = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64)
        matrices = {
            "features": features,
            "logits": logits,
            "probabilities": odds / odds.sum(1, keepdims=True),
        }
        columns = {
            name: pa.FixedSizeListArray.from_arrays(m.ravel(), m.shape[1]) for name, m in matrices.items()
        }
        return pa.table({"frame_key": [path.stem for path in paths], **columns})

    paths = sorted(images.rglob("*.jpg"))
    batches = [paths[start : start + BATCH] for start in range(0, len(paths), BATCH)]
    with ThreadPoolExecutor(cores) as pool:
        if sessions == 1:
            tables = list(map(infer, batches, pool.map(load, batches)))
        else:
            tables = list(pool.map(lambda batch: infer(batch, load(batch)), batches))
    pq.write_table(
        pa.concat_tables(tables), folder / "peer.parquet", compression="zstd", use_dictionary=False
    )


def agree(folder: Path) -> None:
    """Both must have done the same work. Their JPEG decoders may differ in the last bit of a pixel."""
    import numpy as np
    import pyarrow.parquet as pq

    def features(files: list[Path]) -> np.ndarray:
        table = pq.read_table(files, columns=["frame_key", "features"]).sort_by("frame_key")
        return np.stack(table["features"].to_numpy())

    ours, theirs = features(list(folder.glob("run/data/features/*/*"))), features([folder / "peer.parquet"])
    cosine = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    print(f"lowest cosine between our features and the peer's: {cosine.min():.4f}", flush=True)
    assert cosine.min() > 0.98


def real_frames() -> list[Path]:
    return sorted(Path(os.environ["ENDOLAKE_TEST_DATA"], "kvasir-capsule/frames").rglob("*.jpg"))


def repeat_frames(real: list[Path], folder: Path, count: int) -> Path:
    (folder / "Normal").mkdir(parents=True)
    for index in range(count):
        name = f"video{index // FRAMES_A_VIDEO}_{index % FRAMES_A_VIDEO}.jpg"
        shutil.copyfile(real[index % len(real)], folder / "Normal" / name)
    return folder


def infer_command(
    program: Path, folder: Path, source: Path, *options: str, model: str | Path | None = None
) -> list[str | Path]:
    """The command that infers into a fresh lake that holds only the dataset."""
    ingested, lake = folder / f"lake-{source.stem}", folder / "run"
    if not ingested.exists():
        ingest = timed(program, "ingest", source, "--name", "frames", "--lake", ingested, "--quiet")
        print(f"ingest of {source.name}, once: {ingest.seconds:.1f} s, {ingest.peak_mib:.0f} MiB", flush=True)
    shutil.rmtree(lake, ignore_errors=True)
    shutil.copytree(ingested, lake)
    model = model or folder / "net.safetensors"
    return [program, "infer", "--dataset", "frames", "--model", model, "--lake", lake, "--quiet", *options]


def ours(program: Path, folder: Path, source: Path, *options: str) -> Timed:
    return timed(*infer_command(program, folder, source, *options))


def memory_checks(what: str, few: float, many: float) -> dict[str, bool]:
    return {
        f"memory on {what} is not under {MOST_MIB} MiB": max(few, many) < MOST_MIB,
        f"memory on {what} grows over {MOST_GROWTH} times with ten times the frames": many
        <= MOST_GROWTH * few,
    }


def race(program: Path, folder: Path, real: list[Path], frames: int, rounds: int) -> dict[str, bool]:
    images = repeat_frames(real, folder / "few", frames)
    cores = str(len(os.sched_getaffinity(0)))
    runs: dict[str, list[Timed]] = {"endolake": [], "peer, one session": [], "peer, a stream a core": []}
    for _ in range(rounds):
        runs["endolake"].append(ours(program, folder, images))
        runs["peer, one session"].append(this_script("--peer", folder, images, "1"))
        runs["peer, a stream a core"].append(this_script("--peer", folder, images, cores))
    this_script("--agree", folder)
    rates = {name: frames / statistics.median(run.seconds for run in times) for name, times in runs.items()}
    for name, rate in rates.items():
        peak = max(run.peak_mib for run in runs[name])
        print(f"{name:22} {rate:6.1f} frames/s  {peak:5.0f} MiB  endolake is {rates['endolake'] / rate:.2f}x")
    many = ours(program, folder, repeat_frames(real, folder / "many", 10 * frames))
    print(
        f"endolake, {10 * frames} frames: {10 * frames / many.seconds:.1f} frames/s, {many.peak_mib:.0f} MiB"
    )
    is_fast = rates.pop("endolake") >= LEAST_RATIO * max(rates.values())
    few = max(run.peak_mib for run in runs["endolake"])
    return {f"it is not {LEAST_RATIO} times as fast as every peer": is_fast} | memory_checks(
        "images", few, many.peak_mib
    )


def looped_video(folder: Path, real: list[Path], count: int) -> Path:
    """H.264 of real frames. `count` is a multiple of FRAMES_A_VIDEO."""
    assert count % FRAMES_A_VIDEO == 0
    clip, video = folder / "clip.mp4", folder / f"video{count}.mp4"
    if not clip.exists():
        frames = repeat_frames(real, folder / "clip", FRAMES_A_VIDEO) / "Normal" / "video0_%d.jpg"
        timed("ffmpeg", "-v", "error", "-i", frames, "-c:v", "libx264", "-pix_fmt", "yuv420p", clip)
    loops = str(count // FRAMES_A_VIDEO - 1)
    timed("ffmpeg", "-v", "error", "-y", "-stream_loop", loops, "-i", clip, "-c", "copy", video)
    return video


def long_videos(program: Path, folder: Path, real: list[Path], size: str) -> dict[str, bool]:
    peaks = []
    for count in (5_000, 50_000):
        run = ours(program, folder, looped_video(folder, real, count), "--size", size)
        print(
            f"video, {count} frames, size {size}: {count / run.seconds:.0f} frames/s, {run.peak_mib:.0f} MiB"
        )
        peaks.append(run.peak_mib)
    return memory_checks("video", *peaks)


def main() -> None:
    match sys.argv[1:]:
        case ["--export", folder, *model]:
            return export(Path(folder), *model)
        case ["--peer", folder, images, sessions]:
            return peer(Path(folder), Path(images), int(sessions))
        case ["--agree", folder]:
            return agree(Path(folder))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--video-size", default="64", help="the input size for the long videos")
    arguments = parser.parse_args()
    real = real_frames()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        this_script("--export", folder)
        checks = race(arguments.program, folder, real, arguments.frames, arguments.rounds)
        checks |= long_videos(arguments.program, folder, real, arguments.video_size)
    sys.exit("\n".join(failure for failure, passed in checks.items() if not passed) or None)


if __name__ == "__main__":
    main()
