"""Writes checkpoints into the given folder, with PyTorch's maps of a real frame that is not square."""

import os
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms.functional import normalize, pil_to_tensor

WIDTH, HEIGHT = 224, 160
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def normalised(pixels: torch.Tensor) -> torch.Tensor:
    return normalize(pixels / 255, MEAN, STD)


def small_vit(**pooling: object) -> torch.nn.Module:
    shape = {"embed_dim": 128, "depth": 2, "num_heads": 2, "num_classes": 3, "img_size": (HEIGHT, WIDTH)}
    model = timm.create_model("vit_tiny_patch16_224", **shape, **pooling).eval()
    for weight in (tensor for tensor in model.parameters() if tensor.dim() == 2):
        weight.normal_(std=2 * weight.shape[1] ** -0.5)
    return model


def by_occlusion(model: torch.nn.Module, pixels: torch.Tensor) -> torch.Tensor:
    covered = pixels.repeat(7, 7, 1, 1, 1)
    grey = (255 * torch.tensor(MEAN)).round()[:, None, None]
    for row, column in torch.cartesian_prod(torch.arange(7), torch.arange(7)).tolist():
        covered[row, column, :, 20 * row : 20 * row + 40, 28 * column : 28 * column + 56] = grey
    return model(normalised(pixels[None])) - model(normalised(covered.flatten(0, 1))).view(7, 7, -1)


@torch.no_grad()
def main(folder: Path) -> None:
    torch.manual_seed(0)
    path = min(Path(os.environ["ENDOLAKE_TEST_DATA"], "kvasir-capsule/frames/Polyp").iterdir())
    pixels = pil_to_tensor(Image.open(path).convert("RGB").resize((WIDTH, HEIGHT)))
    batch = normalised(pixels[None])
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean_vit, token_vit = small_vit(global_pool="avg", fc_norm=False), small_vit()
    for name, model, cells in [
        ("resnet", resnet, resnet.fc(resnet.forward_features(batch)[0].permute(1, 2, 0))),
        ("mean_vit", mean_vit, mean_vit.head(mean_vit.forward_features(batch)[0, 1:]).view(10, 14, -1)),
        ("token_vit", token_vit, by_occlusion(token_vit, pixels)),
    ]:
        save_file(model.state_dict(), folder / f"{name}.safetensors")
        expected = {
            "pixels": pixels.permute(1, 2, 0).contiguous(),
            "cells": cells.contiguous(),
            "logits": model(batch),
        }
        save_file(expected, folder / f"{name}-maps.safetensors")


main(Path(sys.argv[1]))
