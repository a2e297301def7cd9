#!/usr/bin/env bash
# Tests and races Steppe on this machine's GPU. Needs Python 3.12 with PyTorch, torchvision, JAX and pytest, and no
# network. STEPPE_DEVICE is cuda unless it is set. More arguments go to pytest or to race.py.
set -euo pipefail
cd "$(dirname "$0")"
export PYTHONPATH=$PWD/site${PYTHONPATH:+:$PYTHONPATH} RACE_PYTHON=${PYTHON:-python3} STEPPE_DEVICE=${STEPPE_DEVICE:-cuda}
export PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# For the C++ tests, which know nothing of Python's packages.
nvrtc=$("$RACE_PYTHON" -c 'import glob, sys; print(*(f for p in sys.path for f in glob.glob(p + "/nvidia/cu[1d]*/lib")), sep=":")')
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${nvrtc:+$nvrtc:}$PWD/lib

# Each with its seconds. Together they take at most 25 minutes.
parts='check:110 kernels:170 front-ends:170 core:170 bicubic:130 densenet-infer:170 densenet-batch_stats:170 densenet-train:200 fit:150'
results=${OUT:-$PWD/results}
mkdir -p "$results"

case ${1:-} in
  all)
    status=0
    for part in $parts; do
      name=${part%:*}
      # A part that has passed is not run again, so a cut run can go on.
      grep --quiet --no-messages --line-regexp "$name passed" "$results/parts" && continue
      verdict=passed
      timeout --kill-after 5 "${part#*:}" ./run.sh "$name" 2>&1 | tee "$results/$name.log" || { verdict=failed; status=1; }
      echo "$name $verdict" | tee --append "$results/parts"
    done
    exit $status ;;
  check)
    "$RACE_PYTHON" -m steppe devices --check --output "$results/check.txt" ;;
  fit)
    "$RACE_PYTHON" bench/fit_costs.py --seconds 100 --write "${@:2}"
    cp bench/costs/gpu.csv src/schedule/gpu/cost.cc "$results" ;;
  kernels)
    jobs=$(nproc)
    seq 0 $((jobs - 1)) |
      xargs --max-procs "$jobs" -I SHARD env GTEST_TOTAL_SHARDS="$jobs" GTEST_SHARD_INDEX=SHARD ./device_test --gtest_brief=1 "${@:2}" ;;
  front-ends)
    "$RACE_PYTHON" -m pytest -p no:cacheprovider tests/gpu/test_device.py tests/gpu/test_front_ends.py "${@:2}" ;;
  core | bicubic | densenet-infer | densenet-batch_stats | densenet-train)
    bench/bars.sh "gpu-$1" "${@:2}" ;;
  *)
    echo "usage: $0 all|check|kernels|front-ends|core|bicubic|densenet-infer|densenet-batch_stats|densenet-train|fit" >&2
    exit 2 ;;
esac
