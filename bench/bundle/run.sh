#!/usr/bin/env bash
# Tests and races Steppe on this machine's GPU. Needs Python 3.12 with PyTorch, torchvision, JAX and pytest, and no
# network. STEPPE_DEVICE is cuda unless it is set. More arguments go to pytest or to race.py.
set -eu
cd "$(dirname "$0")"
export PYTHONPATH=$PWD/site${PYTHONPATH:+:$PYTHONPATH} RACE_PYTHON=${PYTHON:-python3} STEPPE_DEVICE=${STEPPE_DEVICE:-cuda}
export PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# For the C++ tests, which know nothing of Python's packages.
nvrtc=$("$RACE_PYTHON" -c 'import glob, sys; print(*(f for p in sys.path for f in glob.glob(p + "/nvidia/cu[1d]*/lib")), sep=":")')
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${nvrtc:+$nvrtc:}$PWD/lib

case ${1:-} in
  kernels)
    jobs=$(nproc)
    seq 0 $((jobs - 1)) |
      xargs --max-procs "$jobs" -I SHARD env GTEST_TOTAL_SHARDS="$jobs" GTEST_SHARD_INDEX=SHARD ./device_test --gtest_brief=1 "${@:2}" ;;
  front-ends)
    "$RACE_PYTHON" -m pytest -p no:cacheprovider tests/gpu/test_device.py tests/gpu/test_front_ends.py "${@:2}" ;;
  core | bicubic | densenet-infer | densenet-batch_stats | densenet-train)
    bench/bars.sh "gpu-$1" "${@:2}" ;;
  *)
    echo "usage: $0 kernels|front-ends|core|bicubic|densenet-infer|densenet-batch_stats|densenet-train" >&2
    exit 2 ;;
esac
