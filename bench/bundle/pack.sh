#!/usr/bin/env bash
# pack.sh DEVICE_TEST ARCHIVE: packs Steppe for Python 3.12 with its GPU tests and races. Run from the project's root.
# The Python is BUNDLE_PYTHON, or python3.12 on the path, or else conda-forge's by micromamba.
set -euo pipefail
most_bytes=60000000
work=build/bundle
out=$work/steppe-gpu

python=${BUNDLE_PYTHON:-$(command -v python3.12 || true)}
if ! "$python" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 12))' 2>/dev/null; then
  command -v micromamba >/dev/null || { echo "The bundle needs Python 3.12: set BUNDLE_PYTHON." >&2; exit 1; }
  python=$work/python/bin/python
  [ -x $python ] || micromamba create --yes --quiet --prefix "$PWD/$work/python" --channel conda-forge python=3.12 pip
fi
[ -d $work/venv ] || "$python" -m venv $work/venv
$work/venv/bin/pip install --quiet --requirement .venv/steppe-build.txt

rm -rf $out
mkdir -p $out/lib $out/tests/gpu $out/bench/costs
$work/venv/bin/pip install --quiet --no-build-isolation --no-deps --no-compile --target $out/site .
rm -rf "${out:?}/site/bin" $out/site/*.dist-info/direct_url.json
cp "$1" bench/bundle/run.sh $out
cp tests/gpu/{conftest,support,test_device,test_front_ends}.py $out/tests/gpu
cp bench/*.py bench/bars.sh $out/bench
# The fit rewrites its coefficients.
cp --parents src/schedule/gpu/cost.cc $out
strip $out/device_test $out/site/steppe/_native*.so

# All but what any Linux has.
ldd $out/device_test $out/site/steppe/_native*.so | awk '$2 == "=>" { print $3 }' | sort -u |
  grep -Ev '/lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+)\.so' | xargs cp --dereference --target-directory $out/lib

# The dictionary spans both copies of LLVM.
tar --create --directory $work steppe-gpu | xz --lzma2=preset=1,dict=128MiB > "$2"
bytes=$(stat --format %s "$2")
echo "$2: $bytes bytes"
[ "$bytes" -lt $most_bytes ] || { echo "That is over $most_bytes." >&2; exit 1; }
