#!/usr/bin/env bash
# All that a GPU can tell us, in under ten minutes and with no download: bash benchmarks/gpu.sh
# It needs `pip install ".[cuda,test]" torch`. nnsight is timed too, where it is installed.
set -u
cd "$(dirname "$0")/.."
export JAX_PLATFORMS=cuda XLA_PYTHON_CLIENT_PREALLOCATE=false PYTHONUNBUFFERED=1
status=0
peers=(unpadded batched)
if python -c "import nnsight" 2>/dev/null; then peers+=(nnsight); fi

python -m mrcjax check || status=1
python -m benchmarks.sweep --model random-base --precision bfloat16 --repeat 20 --peers "${peers[@]}" ||
    status=1
# Tiny models spend their time compiling, and tuning their kernels would only add to that.
XLA_FLAGS=--xla_gpu_autotune_level=0 JAX_DISABLE_MOST_OPTIMIZATIONS=0 \
    python -m pytest -q -n 14 --dist worksteal tests/engine || status=1
exit $status
