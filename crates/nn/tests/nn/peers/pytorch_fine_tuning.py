"""Writes networks into the given folder, with PyTorch's gradients and five steps of AdamW on real frames."""

import math
import os
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer

SIDE, CLASSES, STEPS, WARMUP_STEPS = 126, 3, 5, 2
RATE, LAYER_DECAY, WEIGHT_DECAY, AVERAGE = 1e-4, 0.7, 0.5, 0.6
TIMM_NAMES = {
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "layernorm": "norm",
}


def dinov2() -> torch.nn.Module:
    """The published weights, in timm's network."""
    model = timm.create_model("vit_small_patch14_dinov2", img_size=SIDE, num_classes=CLASSES)
    saved = load_file(hf_hub_download("facebook/dinov2-small", "model.safetensors"))
    state = model.state_dict()
    for name, tensor in saved.items():
        if ".query." in name:
            tensor = torch.cat([saved[name.replace("query", part)] for part in ("query", "key", "value")])
        for old, new in (TIMM_NAMES | {"attention.attention.query": "attn.qkv"}).items():
            name = name.replace(old, new)
        if name in state:
            state[name] = tensor
    state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], [SIDE // 14] * 2)
    model.load_state_dict(state)
    return model


@torch.no_grad()
def mean_pooled() -> torch.nn.Module:
    """Seeded weights with no layer scale or bias of `qkv`, and with the norm after the pool."""
    shape = {"embed_dim": 128, "depth": 3, "num_heads": 2, "global_pool": "avg", "qkv_bias": False}
    model = VisionTransformer(SIDE, 14, num_classes=CLASSES, **shape)
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    return model


def write(
    name: str, model: torch.nn.Module, stages: list[str], top: list[str], batch: dict, folder: Path
) -> None:
    """Trains the `stages` and the layers on `top` of them, in double precision."""
    save_file(model.state_dict(), folder / f"{name}.safetensors")
    model = model.double().eval().requires_grad_(False)
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    images = ((batch["images"].double() / 255 - mean) / std).permute(0, 3, 1, 2)
    depths = dict.fromkeys(top, 0) | {stage: len(stages) - place for place, stage in enumerate(stages)}
    trained, groups = {}, []
    for part, depth in depths.items():
        for key, parameter in model.get_submodule(part).named_parameters(part):
            trained[key] = parameter.requires_grad_()
            decay = WEIGHT_DECAY if parameter.dim() > 1 else 0
            groups.append({"params": [parameter], "lr": RATE * LAYER_DECAY**depth, "weight_decay": decay})

    def share(step: int) -> float:
        if step < WARMUP_STEPS:
            return (step + 1) / WARMUP_STEPS
        last = 1e-6 / RATE
        return (
            last + (1 - last) * (1 + math.cos(math.pi * (step - WARMUP_STEPS) / (STEPS - WARMUP_STEPS))) / 2
        )

    adamw = torch.optim.AdamW(groups)
    schedule, results, history = torch.optim.lr_scheduler.LambdaLR(adamw, share), {}, []
    losses = []
    for step in range(STEPS):
        adamw.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), batch["labels"])
        loss.backward()
        if step == 0:
            results |= {f"gradient {key}": parameter.grad.clone() for key, parameter in trained.items()}
        adamw.step()
        schedule.step()
        losses.append(loss.item())
        history.append({key: parameter.detach().clone() for key, parameter in trained.items()})
    shares = [AVERAGE ** (STEPS - 1 - step) for step in range(STEPS)]
    for key in trained:
        results[f"last {key}"] = history[-1][key]
        results[f"average {key}"] = sum(s * step[key] for s, step in zip(shares, history, strict=True)) / sum(
            shares
        )
    results["losses"] = torch.tensor(losses)
    save_file(
        {key: tensor.float() for key, tensor in results.items()}, folder / f"{name}-results.safetensors"
    )


def main(folder: Path) -> None:
    torch.manual_seed(0)
    paths = sorted(Path(os.environ["ENDOLAKE_TEST_DATA"], "kvasir-capsule-extra", "frames").glob("*/*.jpg"))[
        :5
    ]
    pixels = np.stack([Image.open(path).convert("RGB").resize((SIDE, SIDE)) for path in paths])
    batch = {"images": torch.tensor(pixels), "labels": torch.arange(len(paths)) % CLASSES}
    save_file(batch, folder / "batch.safetensors")
    write("dinov2", dinov2(), ["blocks.10", "blocks.11"], ["norm", "head"], batch, folder)
    write(
        "mean-pooled",
        mean_pooled(),
        [f"blocks.{index}" for index in range(3)],
        ["fc_norm", "head"],
        batch,
        folder,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
