set shell := ["bash", "-euo", "pipefail", "-c"]

program := "target/release/endolake"
python := 'source .ci/tools && "$ENDOLAKE_TEST_PYTHON"'

# List the recipes
default:
    @just --list

# Run every stage on synthetic videos
demo:
    cargo run -- demo

# Run the tests that need only Rust
test:
    cargo test --workspace

# Install an S3 server and the other tools, and run the tests that need them
test-all:
    source .ci/tools && cargo test --workspace -- --include-ignored

# Build the wheel from the dev binary, and test it in a fresh environment
test-wheel *arguments:
    bash .ci/wheel {{ arguments }}

# Install from a git URL and from the packaged crates
test-install:
    bash .ci/install

# Build the release wheel in dist/
wheel:
    source .ci/tools && "$ENDOLAKE_TOOLS/python/bin/maturin" build --release --compression-level 9 --out dist

# Write the tutorial's notebook from its page
notebook:
    {{ python }} python/tests/notebook.py

# Write the Python package's typed settings from the program's flags
python-settings:
    ENDOLAKE_RECORD_SETTINGS=1 cargo test --workspace --lib python_settings

# Run every check, as CI does
ci:
    bash .ci/run

# Run every CPU benchmark beside its peer; ENDOLAKE_TEST_DATA names the real data
bench: release
    #!/usr/bin/env bash
    # One that misses its target must not keep the others from running.
    failed=""
    for name in network transformer infer models detectors evaluation findings boxes pointing failures intervals trial report python datasets bucket steadiness alert-rules training feed device-check; do
        {{ quote(just_executable()) }} "bench-$name" || failed+=" $name"
    done
    [ -z "$failed" ] || { echo "Failed:$failed" >&2; exit 1; }

# The network against ONNX Runtime and PyTorch
bench-network: release
    {{ python }} benches/network.py target/release/examples/network_bench

# ViT-S/14 against ONNX Runtime and PyTorch
bench-transformer: release
    {{ python }} benches/network.py target/release/examples/network_bench --model vit_small_patch14_dinov2.lvd142m \
        --cases infer:224:16 infer:224:2 --seconds 2 --least-inference-ratio 1

# ONNX files against Pillow + ONNX Runtime + pyarrow, and memory with them and with DINOv2
bench-models: release
    {{ python }} benches/models.py {{ program }}

# JPEG files to Parquet against Pillow + ONNX Runtime + pyarrow, and memory on long videos
bench-infer: release
    {{ python }} benches/infer.py {{ program }}

# The CPU time of feeding a network from H.264 against ffmpeg's bare decoding, and how busy the cores are
bench-feed: release
    {{ python }} benches/feed.py {{ program }}

# On an NVIDIA GPU: every check against the CPU, and every rate beside PyTorch
bench-gpu:
    source .ci/tools && source .ci/cuda-toolkit && cargo build --release --workspace --bins --examples --features cudnn \
        && LD_LIBRARY_PATH=$ENDOLAKE_CUDA_LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$ENDOLAKE_TEST_PYTHON" benches/gpu.py {{ program }}

# The small program for a GPU's machine: its build from cold, its size, and a run beside PyTorch
bench-device-check device="cpu":
    bash benches/device_check.sh {{ quote(device) }}

# OOD detectors against pytorch-ood
bench-detectors: release
    {{ python }} benches/detectors.py target/release/examples/detector_bench

# Evaluation against DuckDB and Polars, with intervals, stored with its report, and at 47 million frames
bench-evaluation: release earlier-release
    {{ python }} benches/evaluation.py {{ program }} target/0422d08/bin/endolake

# The memory of 1,000 examinations with 17 labels: stored, compared, and on a cluster that loses an executor
bench-trial: release
    {{ python }} benches/trial.py {{ program }}

# Galar's 17 labels by finding, with intervals, against DuckDB
bench-findings: release
    {{ python }} benches/findings.py {{ program }}

# Box AP on a million boxes against faster-coco-eval, and the memory of ten million
bench-boxes: release
    {{ python }} benches/boxes.py {{ program }}

# Whether the heads of the two bleeding pipelines look at the bleeding, on real boxes
bench-pointing: release
    {{ python }} benches/pointing.py {{ program }}

# A stress run and the quality columns against plain inference, and the search for weak slices in 3.5 million frames
bench-failures: release
    {{ python }} benches/failures.py {{ program }}

# How often the intervals miss the truth, and how wide they are, over 1,000 trials through the whole program
bench-intervals: release
    {{ python }} benches/intervals.py {{ program }}

# The size of a report on 3.5 million frames, and how quickly it opens and zooms
bench-report: release
    {{ python }} benches/report.py {{ program }}

# What the Python package adds to the command on a million rows, and the wheel's size
bench-python: wheel
    source .ci/tools && source .ci/fresh-environment dist/endolake-*.whl && "$fresh/python" benches/python_api.py dist/endolake-*.whl

# The memory of ingest on five million frames, and the time of audit on frames that look alike
bench-datasets: release
    {{ python }} benches/datasets.py {{ program }}

# The requests and time of runs on 10,000 videos in a bucket
bench-bucket: release
    {{ python }} benches/bucket.py {{ program }}

# Reliability-aware training, alert rules and smoothing on synthetic videos
bench-steadiness: release
    {{ python }} benches/steadiness.py {{ program }}

# Each alert rule and the hidden Markov model on two real models' scores
bench-alert-rules: release
    {{ python }} benches/alert_rules.py {{ program }}

# Plain, mixup and EndoOOD training on real frames
bench-training: release
    {{ python }} benches/training.py {{ program }}

# The search behind EndoOOD's settings there, on validation alone; no part of `bench`
bench-training-search: release
    {{ python }} benches/training_search.py {{ program }}

# Five-fold training on CrohnIPI against its paper's figures. It takes hours and resumes, so it is no part of `bench`
bench-crohn: release
    {{ python }} benches/crohn.py {{ program }} --lake target/crohn

# The EndoOOD paper's near-OOD protocol on CrohnIPI, likewise
bench-crohn-ood: release
    {{ python }} benches/crohn_ood.py {{ program }} --lake target/crohn-ood

# The search behind the settings of those two, on validation alone
bench-crohn-search: release
    {{ python }} benches/crohn_search.py {{ program }} --folder target/crohn-search

[private]
release:
    cargo build --release --workspace --bins --examples

# Built once, from this repository's history
[private]
earlier-release:
    [ -e target/0422d08/bin/endolake ] || cargo install --locked --git "file://$PWD" --rev 0422d08 --root target/0422d08 endolake
