"""Times endolake's network beside ONNX Runtime and PyTorch, in turns, and prints the ratios.

All sides get the same weights, batch and number of threads, and must first agree on the logits. A ratio is
the median over the rounds, so that a machine whose speed drifts favours no one. It fails when a ratio is
under its target.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file
from torch.fx.experimental.optimization import fuse

# Idle pools spin for a while after their last task, which would slow whoever runs next.
SETTLE_SECONDS = 0.2

# Batch statistics of noise magnify rounding: in training mode, PyTorch's own layouts differ by nearly 1e-3.
LOGIT_TOLERANCES = {"infer": 1e-3, "train": 5e-3}
LEAST_TRAINING_RATIO = 1.0


@dataclass
class Side:
    name: str
    first_logits: np.ndarray
    seconds_for: Callable[[int], float]


def in_process(name: str, one_pass: Callable[[], np.ndarray]) -> Side:
    def seconds_for(passes: int) -> float:
        start = time.perf_counter()
        for _ in range(passes):
            one_pass()
        return time.perf_counter() - start

    return Side(name, one_pass(), seconds_for)


@contextmanager
def endolake(options: argparse.Namespace, task: str, folder: Path) -> Iterator[Side]:
    command = [options.binary, task, folder / "weights.safetensors", folder / "batch.safetensors"]
    command += [options.instructions] if options.instructions else []
    environment = {**os.environ, "RAYON_NUM_THREADS": str(options.threads)}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:

        def reply() -> str:
            return process.stdout.readline() or exit_with(f"{options.binary} stopped early")

        def seconds_for(passes: int) -> float:
            print(passes, file=process.stdin, flush=True)
            return float(reply())

        yield Side("endolake", np.array(json.loads(reply())), seconds_for)


def exit_with(message: str) -> str:
    raise SystemExit(message)


def onnx_runtime(model: torch.nn.Module, images: torch.Tensor, threads: int, folder: Path) -> Side:
    path = folder / "model.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (images,), path, input_names=["images"], dynamo=False)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    feed = {"images": images.numpy()}
    return in_process(f"ONNX Runtime {onnxruntime.__version__}", lambda: session.run(None, feed)[0])


def pytorch_inference(model: torch.nn.Module, images: torch.Tensor) -> Side:
    is_transformer = isinstance(model, timm.models.VisionTransformer)
    folded = (model if is_transformer else fuse(model)).to(memory_format=torch.channels_last)
    images = images.contiguous(memory_format=torch.channels_last)

    @torch.inference_mode()
    def one_pass() -> np.ndarray:
        return folded(images).numpy()

    return in_process(f"PyTorch {torch.__version__}", one_pass)


def pytorch_training(model: torch.nn.Module, images: torch.Tensor, labels: torch.Tensor) -> Side:
    model = copy.deepcopy(model).train().to(memory_format=torch.channels_last)
    images = images.contiguous(memory_format=torch.channels_last)
    sgd = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, weight_decay=1e-4, fused=True)

    def one_pass() -> np.ndarray:
        sgd.zero_grad()
        logits = model(images)
        torch.nn.functional.cross_entropy(logits, labels).backward()
        sgd.step()
        return logits.detach().numpy()

    return in_process(f"PyTorch {torch.__version__}", one_pass)


def race(ours: Side, peers: list[Side], task: str, batch: int, options: argparse.Namespace) -> None:
    for peer in peers:
        error = np.abs(peer.first_logits.ravel() - ours.first_logits).max()
        if not error <= LOGIT_TOLERANCES[task]:
            exit_with(f"the logits differ from those of {peer.name} by {error}")
    sides = [ours, *peers]
    passes = {side.name: max(1, round(options.seconds / side.seconds_for(1))) for side in sides}
    rates: dict[str, list[float]] = {side.name: [] for side in sides}
    for _ in range(options.rounds):
        for side in sides:
            time.sleep(SETTLE_SECONDS)
            rates[side.name].append(batch * passes[side.name] / side.seconds_for(passes[side.name]))
    failures = []
    least_ratio = options.least_inference_ratio if task == "infer" else LEAST_TRAINING_RATIO
    for side in sides:
        line = f"  {side.name:<24} {statistics.median(rates[side.name]):8.1f} frames/s"
        if side is not ours:
            ratios = [own / other for own, other in zip(rates[ours.name], rates[side.name], strict=True)]
            line += f"   ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            if statistics.median(ratios) < least_ratio:
                line += f"   FAILS: under {least_ratio}"
                failures.append(side.name)
        print(line, flush=True)
    if failures:
        exit_with(f"too slow beside {' and '.join(failures)}")


def run_case(case: str, model: torch.nn.Module, folder: Path, options: argparse.Namespace) -> None:
    task, size, batch = case.split(":")
    images = torch.randn(int(batch), 3, int(size), int(size))
    labels = torch.randint(model.num_classes, (int(batch),))
    save_file(
        {"images": images.permute(0, 2, 3, 1).contiguous(), "labels": labels}, folder / "batch.safetensors"
    )
    print(
        f"{task}, {options.model}, {size}x{size}, f32, batch {batch}, {options.threads} threads", flush=True
    )
    with endolake(options, task, folder) as ours:
        if task == "train":
            peers = [pytorch_training(model, images, labels)]
        else:
            peers = [onnx_runtime(model, images, options.threads, folder), pytorch_inference(model, images)]
        race(ours, peers, task, int(batch), options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the network_bench example of endolake-nn")
    cases = ["infer:224:16", "train:224:16", "train:64:64"]
    parser.add_argument("--cases", nargs="+", default=cases, metavar="TASK:SIZE:BATCH")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="a timm name")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of one side's turn")
    parser.add_argument("--instructions", help="hold endolake, but not its peers, to AVX2 or portable")
    parser.add_argument(
        "--least-inference-ratio", type=float, default=1.25, help="fail below this, beside any peer"
    )
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    # DINOv2 comes for 518 pixels, and with no head.
    changes = {"img_size": 224, "num_classes": 14} if "dinov2" in options.model else {}
    model = timm.create_model(options.model, pretrained=True, **changes).eval()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(model.state_dict(), folder / "weights.safetensors")
        for case in options.cases:
            run_case(case, model, folder, options)


if __name__ == "__main__":
    main()
