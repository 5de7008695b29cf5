"""PyTorch at its best on the work of `benches/gpu.py`. Each task prints JSON.

Usage: weights FILE FRAMES | rates DEVICE INFERENCE_BATCH TRAINING_BATCH | files DEVICE WEIGHTS IMAGES OUTPUT
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.fx.experimental.optimization import fuse
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms.v2.functional import resize

SIDE = 224
CLASSES = 14
TIMED_SECONDS = 2
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

torch.backends.cudnn.benchmark = True


class FromBytes(torch.nn.Module):
    """Takes NHWC bytes, as endolake's networks do."""

    def __init__(self, network: torch.nn.Module, device: str, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.dtype = network.to(device, dtype, memory_format=torch.channels_last), dtype
        self.scale, self.shift = (1 / (255 * STD)).to(device), (-MEAN / STD).to(device)

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images * self.scale + self.shift).to(self.dtype).permute(0, 3, 1, 2))


class Frames(torch.utils.data.Dataset):
    def __init__(self, folder: str) -> None:
        self.paths = sorted(Path(folder).rglob("*.jpg"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[str, Tensor]:
        image = resize(decode_image(str(self.paths[index]), ImageReadMode.RGB), [SIDE, SIDE])
        return self.paths[index].stem, image.permute(1, 2, 0)


def resnet() -> torch.nn.Module:
    return torchvision.models.resnet18(num_classes=CLASSES)


@torch.no_grad()
def write_weights(file: str, frames: str) -> None:
    """Seeded weights, which need no download, with running statistics taken from real frames."""
    torch.manual_seed(0)
    network = resnet()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    _, images = next(iter(torch.utils.data.DataLoader(Frames(frames), 32)))
    FromBytes(network, "cpu", torch.float32)(images)
    save_file({name: tensor.contiguous() for name, tensor in network.state_dict().items()}, file)


def frames_per_second(batch: int, one_pass: Callable[[], float]) -> float:
    """Each pass reads a number back, which waits for the device, as each of endolake's does."""
    for _ in range(4):
        one_pass()
    start, frames = time.perf_counter(), 0
    while time.perf_counter() - start < TIMED_SECONDS:
        one_pass()
        frames += batch
    return frames / (time.perf_counter() - start)


def rates(device: str, inference_batch: int, training_batch: int, is_compiled: bool) -> dict[str, float]:
    def prepare(network: torch.nn.Module) -> Callable[[Tensor], Tensor]:
        return torch.compile(network, mode="reduce-overhead") if is_compiled else network

    def noise(batch: int) -> Tensor:
        return torch.randint(0, 256, (batch, SIDE, SIDE, 3), dtype=torch.uint8, device=device)

    classify, images = (
        prepare(FromBytes(fuse(resnet().eval()), device, torch.float16)),
        noise(inference_batch),
    )
    with torch.no_grad():
        inference = frames_per_second(inference_batch, lambda: classify(images)[0, 0].item())

    trained = FromBytes(resnet(), device, torch.float32)
    sgd = torch.optim.SGD(trained.parameters(), 1e-3, 0.9, nesterov=True, weight_decay=1e-5, fused=True)
    forward, batch = prepare(trained), noise(training_batch)
    labels = torch.arange(training_batch, device=device) % CLASSES

    def step() -> float:
        sgd.zero_grad()
        with torch.autocast(batch.device.type, torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(forward(batch), labels)
        loss.backward()
        sgd.step()
        return loss.item()

    return {"inference": inference, "training": frames_per_second(training_batch, step)}


@torch.no_grad()
def files_to_parquet(device: str, weights: str, images: str, output: str) -> None:
    network = resnet()
    network.load_state_dict(load_file(weights))
    head, network.fc = network.fc, torch.nn.Identity()
    backbone, cores = FromBytes(fuse(network.eval()), device, torch.float16), len(os.sched_getaffinity(0))
    loader = torch.utils.data.DataLoader(Frames(images), 256, num_workers=cores, pin_memory=device != "cpu")
    vectors = {"features": 512, "logits": CLASSES}
    schema = pa.schema(
        {"frame_key": pa.string()} | {name: pa.list_(pa.float32(), n) for name, n in vectors.items()}
    )
    with pq.ParquetWriter(output, schema, compression="zstd", use_dictionary=False) as writer:
        for keys, batch in loader:
            features = backbone(batch.to(device, non_blocking=True)).float().cpu()
            columns = [
                pa.FixedSizeListArray.from_arrays(m.numpy().ravel(), m.shape[1])
                for m in (features, head(features))
            ]
            writer.write_batch(pa.record_batch([pa.array(keys), *columns], schema))


def main() -> object:
    match sys.argv[1:]:
        case ["weights", file, frames]:
            return write_weights(file, frames)
        case ["rates", device, inference, training]:
            modes = {"eager": False, "compiled": True}
            return {mode: rates(device, int(inference), int(training), flag) for mode, flag in modes.items()}
        case ["files", device, weights, images, output]:
            return files_to_parquet(device, weights, images, output)
    sys.exit(__doc__)


if __name__ == "__main__":
    print(json.dumps(main()))
