#!/usr/bin/env bash
# The speed bars, one group at a time. Run from the project's root: bars.sh GROUP [race.py options]
# SEED picks other random convolutions. RACE_PYTHON is the interpreter, by default the project's.
set -u -f
here=$(cd "$(dirname "$0")" && pwd)
group=${1:-}
options=("${@:2}")
sweep=sweep:${SEED:-1}
gpu=${STEPPE_DEVICE:-cuda}
status=0

# race 'ARGUMENTS' RULE...
race() {
  local arguments=$1 rules=()
  shift
  for rule in "$@"; do rules+=(--expect "$rule"); done
  # shellcheck disable=SC2086
  "${RACE_PYTHON:-.venv/bin/python}" -B "$here/race.py" $arguments "${rules[@]}" "${options[@]}" || status=1
}

# The bars are for GPUs. Any other device only rehearses.
race_gpu() {
  if [[ $gpu == cuda* ]]; then race "$1 --device $gpu" "$2"; else race "$1 --device $gpu"; fi
}

core() {
  race "core/* --subject $1 --peers xla,eager,inductor" 'each core/* first:xla 1' \
    'each */convt3d_mean_grad lead 10' 'each */convt3d_grad_bfloat16 lead 2' 'each */convt3d_grad_float32 lead 1.5' \
    'each */convt2d_stride16 lead 3' 'each */per_sample_300 lead 15' 'each */per_sample_30000 lead 30'
}

case $group in
  core)
    core steppe
    race "--cases $sweep:60 --subject steppe --timeout 30" 'mean * lead 1' ;;
  jax)
    core steppe-jax
    race "other/* --cases reported --subject steppe-jax" 'each * lead 0.8' 'mean * lead 5' 'each * first:xla 1' \
      'each */conv_in_loop lead 50' 'each */many_columns first:xla 10'
    race "everyday/* --subject steppe-jax --peers xla" 'each * lead 0.8' 'mean * lead 1.2' 'mean * first:xla 1' ;;
  torch)
    race "bicubic/* --subject steppe-torch --peers eager,inductor" 'each * lead 4' 'mean * lead 8' 'each * first:inductor 3'
    race "other/* --cases reported --subject steppe-torch --peers eager,aot_eager" \
      'each * lead 1' 'each */unrolled_recurrence first:aot_eager 0.7'
    race "gather/* core/* --subject steppe-torch --peers eager,inductor" 'each * lead 1.5' 'mean * lead 4'
    race "--cases $sweep:20 --subject steppe-torch --peers eager" 'mean * lead 1'
    race "model/* --subject steppe-torch --peers eager" ;;
  convolutions)
    race "--cases $sweep:100 --subject steppe --timeout 30 --json build/sweep.json" \
      'mean * lead 2.5' 'each * lead 0.8' 'mean * roof 0.35' 'each * roof 0.1' 'mean * first:xla 1'
    race "conv/* --cases reported --subject steppe" 'mean * lead 3' 'each * lead 1' ;;
  products)
    race "product/* --subject steppe --peers eager" 'each * lead 0.9' ;;
  tuning)
    race "--cases $sweep:30 --subject steppe --peers steppe-tuned" 'mean * lead 0.87' ;;
  networks)
    race "model/* --subject steppe-torch --peers eager,eager-nhwc,inductor,aot_eager" \
      'each */densenet* lead 1.5' 'each * lead 1.2' 'each * first:aot_eager 0.7'
    race "model/* --subject steppe-frozen --peers eager,inductor-frozen,onnxruntime" 'each * lead 1' 'mean * lead 1.1' ;;
  pretrained)
    race "pretrained/* --cases bench/networks.py --subject steppe-torch --peers eager,inductor" 'each * lead 1'
    race "flax/* --cases bench/networks.py --subject steppe-jax --peers xla" 'each * lead 1.5' ;;
  sizes)
    for job in attention images padded; do "${RACE_PYTHON:-.venv/bin/python}" -B "$here/sizes.py" $job || status=1; done ;;
  quantized)
    for job in quantized decoding; do "${RACE_PYTHON:-.venv/bin/python}" -B "$here/$job.py" || status=1; done ;;
  saved)
    for job in export race; do
      "${RACE_PYTHON:-.venv/bin/python}" -B "$here/saved_models.py" $job build/saved_models || status=1
    done ;;
  cores)
    "${RACE_PYTHON:-.venv/bin/python}" -B "$here/cores.py" || status=1 ;;
  opencl)
    race "core/* --subject steppe --device opencl"
    race "bicubic/16x* bicubic/scale* --subject steppe-torch --peers eager --device opencl"
    race "--cases $sweep:30 --subject steppe --peers eager --device opencl" ;;
  gpu-core)
    race_gpu "core/* --subject steppe-jax --peers xla,eager,eager-tf32,inductor --timeout 40" 'each * lead 1' ;;
  gpu-bicubic)
    race_gpu "bicubic/* --subject steppe-torch --peers eager,inductor --timeout 60" 'each * lead:eager 1.5' ;;
  gpu-densenet-infer | gpu-densenet-batch_stats | gpu-densenet-train)
    race_gpu "model/densenet121_${group##*-} --subject steppe-torch --peers eager,eager-tf32,inductor-graphs --timeout 300" \
      'each * lead:inductor-graphs 1' ;;
  *)
    echo "usage: $0 core|jax|torch|convolutions|products|tuning|networks|pretrained|sizes|opencl [race.py options]" >&2
    echo "       $0 quantized|saved|cores" >&2
    echo "       $0 gpu-core|gpu-bicubic|gpu-densenet-{infer,batch_stats,train} [race.py options]" >&2
    exit 2 ;;
esac
[ $status = 0 ] && echo "$group: all bars hold" || echo "$group: falls short"
exit $status
