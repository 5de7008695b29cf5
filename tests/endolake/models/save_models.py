"""Saves one group of models in the current folder, and in cases.json what each gives for the images there."""

import argparse
import copy
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from PIL import Image
from timm.models._hub import save_for_hf
from torch import Tensor, nn
from torchvision import transforms
from torchvision.models.vision_transformer import interpolate_embeddings

Transform = Callable[[Image.Image], Tensor]
IMAGENET = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)
cases = []


@torch.no_grad()
def expect(
    name: str, model: str, run: Callable[[Tensor], Tensor], transform: Transform, column: str = "logits"
) -> None:
    def of(kind: str) -> list:
        images = [transform(Image.open(path).convert("RGB")) for path in sorted(Path(kind).iterdir())]
        return run(torch.stack(images)).tolist()

    cases.append(
        {"name": name, "model": model, "column": column, "expected": of("png"), "from_jpeg": of("jpg")}
    )


def whole(width: int, height: int) -> Transform:
    return transforms.Compose([transforms.Resize((height, width)), IMAGENET])


def of_timm(model: nn.Module) -> Transform:
    return timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def of_processor(processor: transformers.BaseImageProcessor) -> Transform:
    return lambda image: processor(image, return_tensors="pt").pixel_values[0]


def stirred(model: nn.Module) -> nn.Module:
    """Fresh weights have zeros and ones that would hide a tensor in the wrong place."""
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if any(part in name for part in ("token", "pos", "gamma", "lambda1")):
                tensor.normal_(std=0.5)
            elif tensor.dim() == 2:
                tensor.normal_(std=tensor.shape[1] ** -0.5)
            elif name.endswith(("bias", "running_mean")):
                tensor.normal_(std=0.1)
            elif tensor.dim() == 1:
                tensor.uniform_(0.3, 0.6) if name.endswith("weight") else tensor.uniform_(0.8, 1.2)
    return model.eval()


def published() -> None:
    for name in ("facebook/dinov2-small", "google/vit-base-patch16-224", "microsoft/resnet-50"):
        has_head = "dinov2" not in name
        kind = transformers.AutoModelForImageClassification if has_head else transformers.AutoModel
        model, output = kind.from_pretrained(name).eval(), "logits" if has_head else "pooler_output"
        transform = of_processor(transformers.AutoImageProcessor.from_pretrained(name, backend="pil"))
        run = lambda images: model(images)[output]  # noqa: B023, E731
        expect(name.split("/")[1], name, run, transform, "logits" if has_head else "features")
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    expect("resnet18", "timm/resnet18.a1_in1k", model, of_timm(model))
    for name, source in [
        ("efficientnet_b0", "efficientnet_b0.ra_in1k"),
        ("convnext_tiny", "convnext_tiny.fb_in1k"),
        ("swin_tiny", "swin_tiny_patch4_window7_224.ms_in1k"),
    ]:
        model = timm.create_model(source, pretrained=True).eval()
        # The lines that endolake prints.
        torch.onnx.export(
            model, (torch.zeros(2, 3, 224, 224),), f"{name}.onnx", dynamic_shapes=({0: "batch"},)
        )
        resize = int(224 / model.pretrained_cfg["crop_pct"])
        expect(name, f"{name}.onnx --resize {resize} --crop 224 --filter bicubic", model, of_timm(model))


def resnets() -> None:
    small = whole(32, 32)
    for depth in (101, 152):
        model = stirred(torchvision.models.get_model(f"resnet{depth}", num_classes=3))
        torch.save(model.state_dict(), f"{depth}.pt")
        expect(f"resnet{depth}", f"{depth}.pt --size 32", model, small)

    raw, averaged = (stirred(timm.create_model("resnet18", num_classes=3)) for _ in range(2))
    optimizer = torch.optim.Adam(raw.fc.parameters())
    raw(torch.zeros(1, 3, 32, 32)).sum().backward()
    optimizer.step()
    saved = {"arch": "resnet18", "state_dict": raw.state_dict(), "optimizer": optimizer.state_dict()}
    saved |= {"args": argparse.Namespace(model="resnet18"), "metric": torch.tensor(0.9)}
    torch.save(saved | {"state_dict_ema": averaged.state_dict()}, "timm.pth.tar")
    flags = "--resize 43 --crop 32 --filter lanczos"
    lanczos = transforms.Resize(43, transforms.InterpolationMode.LANCZOS)
    expect(
        "timm_ema",
        f"timm.pth.tar {flags}",
        averaged,
        transforms.Compose([lanczos, transforms.CenterCrop(32), IMAGENET]),
    )
    torch.save(saved | {"ema": averaged}, "pickled_ema.pt")

    features = nn.Sequential(*list(torchvision.models.resnet18().children())[:-1], nn.Flatten())
    parts = {"features": features, "head": nn.Sequential(nn.Dropout(), nn.Linear(512, 3))}
    module = stirred(nn.ModuleDict(parts | {"criterion": nn.CrossEntropyLoss(torch.ones(3))}))
    callbacks = {"ModelCheckpoint{'monitor': 'val_loss'}": {"best_model_score": torch.tensor(0.1)}}
    lightning = {
        "pytorch-lightning_version": "2.5.0",
        "callbacks": callbacks,
        "hyper_parameters": {"lr": 0.1},
    }
    torch.save(lightning | {"state_dict": module.state_dict()}, "epoch=3.ckpt")
    expect("lightning", "epoch=3.ckpt --size 32", nn.Sequential(*parts.values()), small)
    torch.save({name: part.state_dict() for name, part in parts.items()}, "parts.pt")
    expect("parts", "parts.pt --size 32", nn.Sequential(*parts.values()), small)


def timm_transformers() -> None:
    shape = {"embed_dim": 128, "depth": 2, "num_heads": 2, "img_size": 56, "patch_size": 14, "num_classes": 3}
    for name, source, more, (width, height), flags in [
        ("timm_vit", "vit_tiny_patch16_224", {"qkv_bias": False}, (56, 56), ""),
        ("timm_mean", "vit_tiny_patch16_224", {"global_pool": "avg", "num_heads": 4}, (84, 70), "--heads 4"),
        (
            "timm_mean_after",
            "vit_tiny_patch16_224",
            {"global_pool": "avg", "fc_norm": False},
            (56, 56),
            "--pooling mean",
        ),
        ("timm_registers", "vit_small_patch14_reg4_dinov2", {}, (42, 28), ""),
    ]:
        model = stirred(timm.create_model(source, dynamic_img_size=True, **shape | more))
        torch.save(model.state_dict(), f"{name}.pt")
        expect(name, f"{name}.pt --size {width}x{height} {flags}", model, whole(width, height))

    # Its 3 × 5 patches and class token have as many positions as a square of 4 × 4.
    model = stirred(timm.create_model("vit_tiny_patch16_224", **shape | {"img_size": (42, 70)}))
    torch.save(model.state_dict(), "oblong.pt")
    expect("oblong", "oblong.pt --size 70x42", model, whole(70, 42))

    deit = shape | {"patch_size": 8}
    model = stirred(timm.create_model("deit3_small_patch16_224", **deit))
    model.pretrained_cfg |= {"input_size": (3, 56, 56), "crop_mode": "squash"}
    save_for_hf(model, "timm_folder", model_args=deit, safe_serialization=True)
    expect("timm_folder", "timm_folder", model, of_timm(model))

    # DINOv2's own code has timm's names and a mask token, and scales its positions as below.
    model = stirred(timm.create_model("vit_small_patch14_dinov2", **shape | {"num_classes": 0}))
    torch.save(model.state_dict() | {"mask_token": torch.zeros(1, 128)}, "dinov2.pth")
    grid = model.pos_embed[:, 1:].reshape(1, 4, 4, 128).permute(0, 3, 1, 2)
    grid = F.interpolate(grid, scale_factor=3.1 / 4, mode="bicubic").flatten(2).transpose(1, 2)
    model.pos_embed = nn.Parameter(torch.cat([model.pos_embed[:, :1], grid], 1))
    model.patch_embed.img_size = (42, 42)
    expect("dinov2", "dinov2.pth --size 42", model, whole(42, 42), "features")


def other_transformers() -> None:
    model = stirred(torchvision.models.VisionTransformer(32, 8, 2, 2, 128, 192, num_classes=3))
    torch.save(model.state_dict(), "torchvision.pt")
    expect("torchvision", "torchvision.pt", model, whole(32, 32))

    shape = {"hidden_size": 192, "num_hidden_layers": 2, "num_labels": 3, "image_size": 56, "patch_size": 14}
    processor = transformers.BitImageProcessorPil(
        size={"shortest_edge": 51}, crop_size={"height": 44, "width": 44}
    )
    for name, config in [
        ("hf_dinov2", transformers.Dinov2Config(num_attention_heads=2, **shape)),
        ("hf_registers", transformers.Dinov2WithRegistersConfig(num_attention_heads=3, **shape)),
    ]:
        model = stirred(transformers.AutoModelForImageClassification.from_config(config))
        model.save_pretrained(name)
        processor.save_pretrained(name)
        expect(name, name, lambda images: model(images).logits, of_processor(processor))  # noqa: B023

    config = transformers.ViTConfig(num_attention_heads=3, intermediate_size=256, **shape)
    model = stirred(transformers.ViTForImageClassification(config))
    torch.save(model.state_dict(), "hf_vit.pt")
    expect(
        "hf_vit",
        "hf_vit.pt --size 70x42",
        lambda x: model(x, interpolate_pos_encoding=True).logits,
        whole(70, 42),
    )
    model.config.hidden_act = "relu"
    model.save_pretrained("relu_vit")


def checkpoints() -> None:
    resnets()
    timm_transformers()
    other_transformers()
    tiny = {"embed_dim": 64, "depth": 1, "num_heads": 1}
    for name, source, more in [
        ("swin", "swin_tiny_patch4_window7_224", {"embed_dim": 24}),
        ("efficientnet", "efficientnet_b0", {}),
        ("convnext", "convnext_atto", {}),
        ("resnext", "resnext50_32x4d", {}),
        ("qk_norm", "vit_tiny_patch16_224", tiny | {"qk_norm": True}),
        ("distilled", "deit_tiny_distilled_patch16_224", tiny),
    ]:
        torch.save(timm.create_model(source, **more).state_dict(), f"{name}.pt")
    torch.save(
        {"arch": "resnetblur50", "state_dict": timm.create_model("resnetblur50").state_dict()}, "blur.pth.tar"
    )


class MeanVit(transformers.ViTPreTrainedModel):
    """It has the very tensors of `ViTForImageClassification`."""

    def __init__(self, config: transformers.ViTConfig) -> None:
        super().__init__(config)
        self.vit = transformers.ViTModel(config, add_pooling_layer=False)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        self.post_init()

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.vit(images).last_hidden_state[:, 1:].mean(1))


def copy_with(source: str, folder: str, change: Callable[[dict], object]) -> None:
    shutil.copytree(source, folder)
    path = Path(folder, "config.json")
    config = json.loads(path.read_text())
    change(config)
    path.write_text(json.dumps(config))


def configurations() -> None:
    shape = {"hidden_size": 128, "num_hidden_layers": 2, "intermediate_size": 256, "num_attention_heads": 4}
    config = transformers.ViTConfig(image_size=32, patch_size=8, num_labels=3, **shape)
    processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    plain, own = stirred(transformers.ViTForImageClassification(config)), stirred(MeanVit(config))
    for name, model in [("plain", plain), ("own_pooling", own)]:
        model.save_pretrained(name)
        processor.save_pretrained(name)
    expect("plain", "plain", lambda images: plain(images).logits, of_processor(processor))
    expect("own_pooling", "own_pooling --pooling mean", own, of_processor(processor))
    copy_with("plain", "wider", lambda config: config.update(hidden_size=256))
    copy_with("plain", "deeper", lambda config: config.update(num_hidden_layers=3))
    copy_with("plain", "larger", lambda config: config.update(image_size=64))
    copy_with("plain", "dinov2", lambda config: config.update(model_type="dinov2"))

    # It keeps ViT-S's six heads at half the width, where three are usual.
    arguments = {"img_size": 48, "embed_dim": 192, "depth": 2, "num_classes": 3}
    model = stirred(timm.create_model("vit_small_patch16_224", **arguments))
    save_for_hf(model, "timm_saved", model_args=arguments, safe_serialization=True)
    copy_with("timm_saved", "timm_unstated", lambda config: config["model_args"].pop("embed_dim"))
    copy_with(
        "timm_saved", "timm_stale", lambda config: config["pretrained_cfg"].update(input_size=[3, 224, 224])
    )
    for name in ("timm_saved", "timm_stale"):
        model = timm.create_model(f"local-dir:{name}", pretrained=True).eval()
        expect(name, name, model, of_timm(model))

    model = stirred(torchvision.models.VisionTransformer(32, 8, 2, 2, 128, 192, num_classes=3))
    torch.save(model.state_dict(), "torchvision.pt")
    larger = torchvision.models.VisionTransformer(56, 8, 2, 2, 128, 192, num_classes=3).eval()
    larger.load_state_dict(interpolate_embeddings(56, 8, model.state_dict()))
    expect("torchvision", "torchvision.pt --size 56", larger, whole(56, 56))


class Wired(nn.Module):
    """A small network, whose outputs `wiring` makes from itself and the input."""

    def __init__(self, wiring: Callable) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 96, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head, self.other, self.wiring = nn.Linear(96, 3), nn.Linear(96, 3), wiring

    def logits(self, images: Tensor) -> Tensor:
        return self.head(self.body(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.wiring(self, images)


def onnx() -> None:
    net, small = stirred(Wired(Wired.logits)), whole(40, 32)
    torch.onnx.export(net, (torch.zeros(2, 3, 32, 40),), "external.onnx", dynamic_shapes=({0: "batch"},))
    expect("external", "external.onnx", net, small)

    def export(
        name: str, wiring: Callable, outputs: tuple[str, ...] = ("out",), fixed: tuple[int, ...] = ()
    ) -> None:
        wired = copy.copy(net)
        wired.wiring = wiring
        axes = {} if fixed else {"images": [0, 2, 3]} | {output: [0] for output in outputs}
        names = {"input_names": ["images"], "output_names": list(outputs), "dynamic_axes": axes}
        torch.onnx.export(
            wired, (torch.zeros(fixed or (2, 3, 32, 40)),), f"{name}.onnx", dynamo=False, **names
        )

    export("nhwc", lambda net, x: net.logits(x.permute(0, 3, 1, 2)), fixed=(3, 32, 40, 3))
    export("softmax", lambda net, x: net.logits(x).softmax(1))
    export("sigmoid", lambda net, x: net.logits(x).sigmoid(), fixed=(1, 3, 32, 40))
    export("matmul", lambda net, x: net.head(net.body(x)[:, None]).flatten(1))
    export("with_features", lambda net, x: (net.body(x), net.logits(x)), ("pooled", "scores"))
    export("no_linear", lambda net, x: net.logits(x) / 2)
    export("two_heads", lambda net, x: (net.other(net.body(x)), net.logits(x)), ("first", "second"))
    export("hidden_softmax", lambda net, x: net.logits(x).log_softmax(1).exp())
    export("one_probability", lambda net, x: net.logits(x).softmax(1)[:, 1])
    export("flips", lambda net, x: (net.logits(x).sigmoid() + net.logits(x.flip(3)).sigmoid()) / 2)
    export("random", lambda net, x: net.logits(x + torch.rand_like(x)))
    export("auxiliary", lambda net, x: (net.logits(x) / 2, net.other(net.body(x))), ("main", "aux"))
    export("cast", lambda net, x: net.logits(x).softmax(1).float())
    export("centred", lambda net, x: net.logits(x - x.mean()))
    expect("centred", "centred.onnx --size 40x32", lambda x: net(x - x.mean((1, 2, 3), keepdim=True)), small)
    for name in ("cast", "nhwc", "softmax", "sigmoid", "matmul", "with_features"):
        expect(name, f"{name}.onnx --size 40x32", net, small)
    expect("hidden_softmax", "hidden_softmax.onnx --size 40x32", lambda x: net(x).log_softmax(1), small)
    expect("no_linear", "no_linear.onnx --size 40x32", lambda images: net(images) / 2, small)
    expect("second", "two_heads.onnx --size 40x32 --onnx-input images --onnx-output second", net, small)


if __name__ == "__main__":
    torch.manual_seed(0)
    {group.__name__: group for group in (published, checkpoints, configurations, onnx)}[sys.argv[1]]()
    Path("cases.json").write_text(json.dumps(cases))
