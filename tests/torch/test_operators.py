"""Each lowering against eager, on PyTorch's own samples."""

import os
import random
import zlib

import pytest
import torch
import torch._inductor.inductor_prims  # defines prims::fma
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

from op_checker import OpChecker
from steppe.torch._decompositions import _FROM_PYTORCH
from steppe.torch._lowering.registry import LOWERINGS
from steppe.torch._stages import Stages

SAMPLES = int(os.environ.get("STEPPE_TEST_SEEDS", "1"))
OTHER_TYPES = [torch.int64, torch.uint8, torch.bool, torch.float64]
# These mostly call ops that other entries reach, or sort without keeping the order of ties.
LEFT_OUT = (
    "linalg.eig",
    "linalg.svd",
    "svd",
    "pca",
    "special.",
    "jiterator",
    "msort",
    "sort",
    "argsort",
    "masked.",
    "signal.",
)

# The ops that fall back, by their reasons. A lowering that is lost, or that refuses more, is not among them.
FALLBACKS = {
    "Steppe lacks": """
        _ctc_loss _ctc_loss_backward _histogramdd_bin_edges _histogramdd_from_bin_cts _histogramdd_from_bin_tensors
        _linear_cross_entropy_batch_chunked _linear_cross_entropy_batch_chunked_no_reduction _sparse_mm_reduce_impl
        _sparse_mm_reduce_impl_backward _to_sparse allclose equal fractional_max_pool2d fractional_max_pool3d gcd
        hash_tensor igamma igammac lcm linalg_ldl_factor_ex linalg_ldl_solve linalg_lstsq multi_margin_loss
        multi_margin_loss_backward multilabel_margin_loss_backward multilabel_margin_loss_forward sparse_sampled_addmm
        tril_indices triu_indices
    """,
    "Steppe lacks for sparse and nested tensors": "clone",
    "Steppe lacks for torch.complex32": "_to_copy",
    "Steppe lacks with these arguments": "index index_put unique_consecutive",
}


def is_known(fallback):
    return fallback.op.partition(".")[2] in FALLBACKS.get(fallback.reason, "").split()


@pytest.mark.parametrize("share", range(8))
def test_samples(share):
    checker = OpChecker(expects=is_known)
    for entry in op_db[share::8]:
        if entry.full_name.startswith(LEFT_OUT):
            continue
        rng = random.Random(zlib.crc32(entry.full_name.encode()))
        for dtype in (torch.float32, rng.choice(OTHER_TYPES)):
            if not entry.supports_dtype(dtype, "cpu"):
                continue
            samples = list(entry.sample_inputs("cpu", dtype, entry.supports_autograd and dtype == torch.float32))
            for sample in rng.sample(samples, min(SAMPLES, len(samples))):
                with checker:
                    results = tree_leaves(entry.op(sample.input, *sample.args, **sample.kwargs))
                    roots = [x for x in results if getattr(x, "requires_grad", False) and x.layout == torch.strided]
                    torch.autograd.backward(roots, [torch.randn_like(x) for x in roots])
    assert len(checker.checked) > 40


@pytest.mark.parametrize("descending", [False, True])
def test_sorting_is_stable_and_takes_nan_as_the_greatest(descending):
    x = torch.tensor([0.0, -0.0, 1, -1, torch.inf, -torch.inf, torch.nan])[torch.randint(7, (5, 300))]
    with OpChecker() as checker:
        for dimension in (0, 1):
            x.sort(dim=dimension, descending=descending, stable=True)
            x.topk(3, dimension, descending)
    assert {"aten::sort.stable", "aten::topk"} <= checker.checked


@pytest.mark.parametrize(
    "function", [torch.special.airy_ai, lambda x: x.diag()[x > 0, x > 0], lambda x: x.to(torch.float8_e5m2)]
)
def test_the_checker_fails_on_a_fallback_that_it_does_not_expect(function):
    x = torch.randn(5)
    with pytest.raises(AssertionError, match="falls back to eager"), OpChecker():
        function(x)


def test_each_name_in_the_tables_is_an_op():
    assert set(LOWERINGS) - set(torch._C._dispatch_get_all_op_names()) == set()
    assert [name for name in _FROM_PYTORCH.split() if not hasattr(torch.ops.aten, name)] == []


def test_attention_in_eager_is_a_fallback_although_it_may_draw():
    graph = torch.fx.Graph()
    x = graph.placeholder("x")
    attention = torch.ops.aten._scaled_dot_product_efficient_attention.default
    graph.output(
        [
            graph.call_function(attention, (x, x, x, None, False)),
            graph.call_function(torch.ops.aten.poisson.default, (x,)),
        ]
    )
    assert [fallback.op for fallback in Stages(graph).fallbacks.values()] == [
        "aten._scaled_dot_product_efficient_attention"
    ]
