#!/usr/bin/env bash
# Builds crates/nn's example `device_check` for CUDA from cold, packs it, and runs it beside PyTorch.
# Usage: device_check.sh [DEVICE]. The packed program is left in target/device_check.xz.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/tools
source .ci/cuda-toolkit

most_minutes=15 most_megabytes=20
device=${1:-cpu}
cold=$(mktemp -d)
trap 'rm -rf "$cold"' EXIT
export LD_LIBRARY_PATH=$ENDOLAKE_CUDA_LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
if [ "$device" = cpu ]; then
    export CUDA_COMPUTE_CAP=${CUDA_COMPUTE_CAP:-90} LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$ENDOLAKE_NO_DRIVER
fi

SECONDS=0
cargo build --locked --release --package endolake-nn --example device_check --features cudnn --target-dir "$cold"
seconds=$SECONDS
mkdir -p target
xz --stdout "$cold/release/examples/device_check" >target/device_check.xz
bytes=$(wc -c <target/device_check.xz)
echo "Built in $seconds s, and packed into $bytes bytes"
"$cold/release/examples/device_check" "$device" --python="$ENDOLAKE_TEST_PYTHON"
if ((seconds >= 60 * most_minutes || bytes >= 1000000 * most_megabytes)); then
    echo "FAILED: it must build in under $most_minutes minutes, and pack under $most_megabytes MB" >&2
    exit 1
fi
