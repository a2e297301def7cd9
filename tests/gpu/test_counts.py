"""The double's counts of sectors, bank conflicts and idle lanes see faults that are planted in a kernel."""

import sys

import pytest

from steppe import _native
from support import ROOT, product

sys.path.insert(0, str(ROOT / "bench"))
import gpu_counts

COPY = """
typedef unsigned u32;
#define LOCAL
extern "C" __global__ void __launch_bounds__(64)
copy(const float* b0, float* b1) {{
  const int t = threadIdx.x, at = blockIdx.x * 64 + t;
  LOCAL float* const b2 = (LOCAL float*)shared_words;
  const float loaded = *(b0 + at * {read});
  *(b2 + t * {shared}) = loaded;
  __syncthreads();
  const float passed = *(b2 + (63 - t) * {shared});
  if (t % {storing} == 0) *(b1 + at / {storing} * {written}) = passed;
}}
"""


def counts_with(read=1, shared=1, written=1, storing=1):
    source = COPY.format(read=read, shared=shared, written=written, storing=storing)
    return gpu_counts.count(gpu_counts.Launch(source, 10, 1, 4))


def test_a_plain_copy_wastes_nothing():
    assert counts_with() == pytest.approx((160, 1, 1, 1, 0, 2.5))


@pytest.mark.parametrize(
    ("planted", "field", "expected"),
    [
        ({"read": 8}, "used", 2 / 9),
        ({"written": 2}, "used", 2 / 3),
        ({"read": 8}, "sectors", 720),
        ({"shared": 2}, "ways", 2),
        ({"shared": 32}, "ways", 32),
        ({"shared": 33}, "ways", 1),
        ({"storing": 4}, "idle_lanes", 3 / 16),
    ],
)
def test_a_planted_fault_is_counted(planted, field, expected):
    assert getattr(counts_with(**planted), field) == pytest.approx(expected)


@pytest.mark.parametrize(("target", "element"), [("sm_90", "f32"), ("sm_90", "f16"), ("intel-dg2", "f32")])
def test_a_large_product_uses_its_sectors_and_meets_few_banks(target, element):
    launch = _native.compile_for_absent_gpu(product(1024, element).encode(), target).launches()[0]
    counts = gpu_counts.count(gpu_counts.Launch(*launch))
    assert counts.used > 0.95
    assert 1 <= counts.ways < 1.1
