"""Writes checkpoints into the given folder, with what PyTorch computes from them on real frames."""

import copy
import os
import sys
from pathlib import Path

import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms.functional import normalize, to_tensor


def frames(count: int, width: int, height: int) -> torch.Tensor:
    paths = sorted((Path(os.environ["ENDOLAKE_TEST_DATA"]) / "kvasir-capsule" / "frames").glob("*/*.jpg"))
    chosen = [*paths[:2], *paths[4::9]][:count]
    images = [Image.open(path).convert("RGB").resize((width, height)) for path in chosen]
    batch = torch.stack([to_tensor(image) for image in images])
    return normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def nhwc(images: torch.Tensor) -> torch.Tensor:
    return images.permute(0, 2, 3, 1).contiguous()


@torch.no_grad()
def random_resnet34() -> torch.nn.Module:
    """Seeded weights, which need no download, with running statistics taken from real frames."""
    model = torchvision.models.resnet34(num_classes=14)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.uniform_(0.3, 1.0)
            module.bias.uniform_(-0.3, 0.3)
    model(frames(4, 128, 128))
    return model.eval()


@torch.no_grad()
def write_outputs(model: torch.nn.Module, depth: int, folder: Path) -> None:
    seen = {}
    hook = model.fc.register_forward_pre_hook(lambda _, inputs: seen.update(features=inputs[0]))
    for count, width, height in [(4, 224, 224), (1, 75, 131)]:
        images = frames(count, width, height)
        outputs = {"images": nhwc(images), "logits": model(images)}
        save_file(outputs | seen, folder / f"{depth}-{width}x{height}.safetensors")
    hook.remove()


def write_state_dicts(model: torch.nn.Module, folder: Path) -> None:
    strided = copy.deepcopy(model).to(memory_format=torch.channels_last).state_dict(prefix="module.")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1).state_dict()
    torch.save(
        {"epoch": 3, "optimizer": optimizer, "state_dict": strided}, folder / "nested-channels-last.pth"
    )
    torch.save(
        {"model": copy.deepcopy(model).half().state_dict(keep_vars=True)}, folder / "half-parameters.pth"
    )
    torch.save(torch.nn.Linear(2, 2), folder / "whole-model.pth")
    torch.save({"fc.bias": torch.zeros(2)}, folder / "legacy.pth", _use_new_zipfile_serialization=False)


def write_training(start: torch.nn.Module, folder: Path) -> None:
    start.reset_classifier(3)
    save_file(start.state_dict(), folder / "start.safetensors")
    images, labels = frames(6, 70, 61), torch.arange(6) % 3
    save_file({"images": nhwc(images), "labels": labels}, folder / "training.safetensors")
    for name in ["momentum", "nesterov"]:
        model = copy.deepcopy(start).train()
        # At ten times this rate, PyTorch's own f32 and f64 runs end a tenth of their movement apart.
        sgd = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=0.5, nesterov=name == "nesterov")
        losses = []
        for _ in range(5):
            sgd.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            sgd.step()
            losses.append(loss.item())
        trained = {key: value for key, value in model.state_dict().items() if value.is_floating_point()}
        save_file(trained | {"losses": torch.tensor(losses)}, folder / f"{name}.safetensors")


def main(folder: Path) -> None:
    torch.manual_seed(0)
    resnet34 = random_resnet34()
    torch.save(resnet34.state_dict(), folder / "34.pth")
    write_outputs(resnet34, 34, folder)
    pretrained = {
        depth: timm.create_model(f"resnet{depth}.a1_in1k", pretrained=True).eval() for depth in (18, 50)
    }
    for depth, model in pretrained.items():
        save_file(model.state_dict(), folder / f"{depth}.safetensors")
        write_outputs(model, depth, folder)
    write_state_dicts(pretrained[18], folder)
    write_training(pretrained[18], folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
