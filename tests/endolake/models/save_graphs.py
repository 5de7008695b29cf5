"""Saves small ONNX graphs in the current folder. Each gives its second class the log-odds 10 * red - 5."""

from pathlib import Path

import numpy as np
import onnx

POOL = "pooled = GlobalAveragePool(pixels) features = Flatten(pooled) logits = Gemm(features, weight, bias)"
LOGITS = f"pixels = Identity(images) {POOL}"
ULTRALYTICS = {
    "author": "Ultralytics",
    "stride": "1",
    "imgsz": "[32, 32]",
    "names": "{0: 'Normal', 1: 'Polyp'}",
}


def save(
    path: str,
    body: str,
    constants: dict[str, object] | None = None,
    metadata: dict[str, str] | None = None,
    function: str = "Identity",
    shape: str = "3, 32, 32",
) -> None:
    """`body` makes `out` from `images`, and may call `local.Last`, which applies the operator `function`."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17, "local": 1]>
        net (float[n, {shape}] images) => (float[n, 2] out) {{ {body} }}
        <domain: "local", opset_import: ["": 17]>
        Last (x) => (y) {{ y = {function}(x) }}
    """)
    for name, values in ({"weight": red(10), "bias": [0, -5]} | (constants or {})).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.float32), name))
    onnx.helper.set_model_props(model, metadata or {})
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data="/" in path, location="model.onnx.data", size_threshold=0)


def red(slope: float) -> list[list[float]]:
    return [[0, slope], [0, 0], [0, 0]]


def main() -> None:
    softmax = f"{LOGITS} out = Softmax(logits)"
    save("ultralytics.onnx", softmax, metadata=ULTRALYTICS | {"task": "classify"})
    save("detector.onnx", softmax, metadata=ULTRALYTICS | {"task": "detect"})
    save("bgr.onnx", softmax, metadata={"labels": '["Normal", "Polyp"]', "Image.BitmapPixelFormat": "Bgr8"})
    save("saved/model.onnx", softmax)
    save("blind/model.onnx", softmax, {"weight": red(0)})

    rest = f"{POOL} out = Softmax(logits)"
    body = f"scaled = Mul(images, scale) pixels = Transpose<perm = [0, 3, 1, 2]>(scaled) {rest}"
    save("rescales.onnx", body, {"scale": 1 / 255}, shape="32, 32, 3")
    constants = {"mean": 102, "weight": red(10 / 255), "bias": [0, -1]}
    save("subtracts.onnx", f"pixels = Sub(images, mean) {rest}", constants)
    constants = {"mean": [[[0.5]], [[0.4]], [[0.3]]], "std": 0.25, "weight": red(2.5), "bias": [0, 0]}
    save("standardises.onnx", f"centred = Sub(images, mean) pixels = Div(centred, std) {rest}", constants)

    # Each class is split into two equal halves, which the matrix joins again.
    halves = {"weight": np.repeat(red(10), 2, 1), "bias": [0, 0, -5, -5], "join": np.repeat(np.eye(2), 2, 0)}
    save("merged.onnx", f"{LOGITS} each = Softmax(logits) out = MatMul(each, join)", halves)
    halves["join"] /= 2
    save("merged_sigmoids.onnx", f"{LOGITS} each = Sigmoid(logits) out = MatMul(each, join)", halves)
    save("function.onnx", f"{LOGITS} out = local.Last(logits)", function="Softmax")
    save("sigmoid_function.onnx", f"{LOGITS} out = local.Last(logits)", function="Sigmoid")
    body = f"{LOGITS} odds = Pow(e, logits) sum = MatMul(odds, ones) out = Div(odds, sum)"
    save("by_hand.onnx", body, {"e": np.e, "ones": [[1], [1]]})
    save("tanh.onnx", f"{LOGITS} t = Tanh(logits) h = Mul(t, half) out = Add(h, half)", {"half": 0.5})
    body = f"{LOGITS} each = Softmax(logits) out = MatMul(each, hundred)"
    save("percent.onnx", body, {"hundred": 100 * np.eye(2)})
    save("over_batch.onnx", f"{LOGITS} out = Softmax<axis = 0>(logits)")


if __name__ == "__main__":
    main()
