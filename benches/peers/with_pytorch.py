"""PyTorch at its best on the work of `benches/gpu.py`. Each task prints JSON.

Usage: weights FILE FRAMES | rates DEVICE ENDOLAKE_RATES_AS_JSON | files DEVICE WEIGHTS IMAGES OUTPUT

The example `device_check` carries this file, so `rates` needs only torch and torchvision.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from torch import Tensor
from torch.fx.experimental.optimization import fuse
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms.v2.functional import resize

SIDE = 224
CLASSES = 14
TIMED_SECONDS = 2
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TRAINED_BLOCKS = 4

torch.backends.cudnn.benchmark = True
# endolake's f32 is never TF32.
torch.backends.cudnn.allow_tf32 = False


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
    from safetensors.torch import save_file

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


def transformer() -> torch.nn.Module:
    """ViT-S/14, of which only the last blocks and what is above them learn."""
    network = torchvision.models.VisionTransformer(SIDE, 14, 12, 6, 384, 1536, num_classes=CLASSES)
    network.requires_grad_(False)
    for part in (network.encoder.layers[-TRAINED_BLOCKS:], network.encoder.ln, network.heads):
        part.requires_grad_()
    return network


def rate(device: str, ours: dict, is_compiled: bool) -> float:
    """Of the work that one of endolake's rates names."""
    work, batch, dtype = ours["work"], ours["batch"], TYPES[ours["precision"]]
    is_transformer, is_training = "ViT" in work, "training" in work
    network = transformer() if is_transformer else resnet()
    if not is_training:
        network = network.eval() if is_transformer else fuse(network.eval())
    network = FromBytes(network, device, torch.float32 if is_training else dtype)
    torch.compiler.reset()
    forward = torch.compile(network, mode="reduce-overhead") if is_compiled else network
    images = torch.randint(0, 256, (batch, SIDE, SIDE, 3), dtype=torch.uint8)
    images = images.pin_memory() if "uploads" in work else images.to(device)
    if not is_training:
        with torch.no_grad():
            return frames_per_second(
                batch, lambda: forward(images.to(device, non_blocking=True))[0, 0].item()
            )

    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = (
        torch.optim.AdamW(learning, 1e-3, fused=True)
        if is_transformer
        else torch.optim.SGD(learning, 1e-3, 0.9, nesterov=True, weight_decay=1e-5, fused=True)
    )
    labels = torch.arange(batch, device=device) % CLASSES

    def step() -> float:
        optimiser.zero_grad()
        with torch.autocast(images.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(forward(images), labels)
        loss.backward()
        optimiser.step()
        return loss.item()

    return frames_per_second(batch, step)


@torch.no_grad()
def files_to_parquet(device: str, weights: str, images: str, output: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from safetensors.torch import load_file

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
        case ["rates", device, ours]:
            # Compiling for a CPU takes minutes, and `benches/network.py` has the peers there.
            modes = {"eager": False} | ({} if device == "cpu" else {"compiled": True})
            return [
                {mode: rate(device, own, flag) for mode, flag in modes.items()} for own in json.loads(ours)
            ]
        case ["files", device, weights, images, output]:
            return files_to_parquet(device, weights, images, output)
    sys.exit(__doc__)


if __name__ == "__main__":
    print(json.dumps(main()))
