"""Whole networks, their optimizers, and generating text."""

import copy

import diffusers
import pytest
import torch
import torchvision
import transformers

from against_eager import compiled, outcome


def assert_agree(got, want, tolerance):
    """Each tensor as a whole, since a ReLU that flips changes single gradients a lot."""
    got, want = (torch.utils._pytree.tree_leaves(tree) for tree in (got, want))
    assert len(got) == len(want)
    pairs = [(a.double(), b.double()) for a, b in zip(got, want, strict=True) if b is not None]
    floor = 1e-3 * torch.stack([b.square().mean().sqrt() for _, b in pairs]).median()
    for a, b in pairs:
        assert (a - b).square().mean().sqrt() <= tolerance * max(b.square().mean().sqrt(), floor)


def assert_model_matches_eager(model, *arguments):
    """In float64, so that the bound can be tight for a deep network too."""
    model = model.double()
    twin = copy.deepcopy(model)
    with torch.set_grad_enabled(model.training):
        assert_agree(outcome(compiled(twin), arguments, twin), outcome(model, arguments, model), 1e-6)


# These have all the kinds of layers of their full-size networks.
VISION = {
    "densenet": lambda: torchvision.models.DenseNet(8, (2, 2), 16, num_classes=10),
    "resnet": lambda: torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck, [1, 1, 1, 1], 10, width_per_group=8
    ),
    "mobilenet": lambda: torchvision.models.MobileNetV2(10, 0.25, [[1, 16, 1, 1], [6, 24, 2, 2]]),
    "vit": lambda: torchvision.models.VisionTransformer(32, 8, 1, 2, 16, 32, dropout=0.1, num_classes=10),
}


@pytest.mark.usefixtures("without_aot_autograd")
@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize("name", VISION)
def test_vision_models(name, is_training):
    model = VISION[name]().train(is_training)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    assert_model_matches_eager(model, torch.randn(4, 3, 32, 32, dtype=torch.float64))


@pytest.mark.slow
@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize("name", ["densenet121", "resnet50", "mobilenet_v2", "vit_b_32"])
def test_full_size_vision_models(name, is_training):
    model = torchvision.models.get_model(name).train(is_training)
    for parameter in model.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    side = getattr(model, "image_size", 64)
    assert_model_matches_eager(model, torch.randn(2, 3, side, side, dtype=torch.float64))


def small_gpt2():
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=32, vocab_size=99, bos_token_id=0, eos_token_id=None)
    return transformers.GPT2LMHeadModel(config)


@pytest.mark.usefixtures("without_aot_autograd")
def test_gpt2_trains():
    class Loss(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = small_gpt2()
            self.model.loss_type = "ForCausalLM"

        def forward(self, tokens):
            return self.model(tokens, labels=tokens, use_cache=False).loss

    assert_model_matches_eager(Loss().train(), torch.randint(99, (2, 9)))


def test_a_growing_cache_needs_no_plan_for_each_token(plans):
    model, prompt = small_gpt2().eval(), torch.randint(99, (1, 40))
    options = {"max_new_tokens": 60, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    want = model.generate(prompt, **options)
    model.forward = compiled(model.forward)
    got = model.generate(prompt, **options)
    assert got.sequences.equal(want.sequences)
    torch.testing.assert_close(got.logits, want.logits)
    assert len(plans) <= 4


OPTIMIZERS = {
    "SGD": {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
    "AdamW": {"foreach": True, "amsgrad": True},
    "Adam": {"foreach": False},
    "RMSprop": {"foreach": True, "centered": True},
}


@pytest.mark.usefixtures("without_aot_autograd")
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_steps(name):
    def train(wrap):
        torch.manual_seed(0)
        model = torch.nn.Linear(5, 3)
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.1, **OPTIMIZERS[name])
        step = wrap(optimizer.step)
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(4, 5)).square().sum().backward()
            step()
        return model.state_dict()

    strict = {"backend": "steppe", "options": {"fallback": "error"}}
    torch.testing.assert_close(train(lambda step: torch.compile(step, **strict)), train(lambda step: step))


def test_a_new_batch_size_or_scalar_needs_no_new_trace():
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3), torch.nn.Upsample(scale_factor=1.5))

    def function(x, count, scale):
        return model(x).flatten(1).mean(0) * scale + count

    run = compiled(function, dynamic=True)
    for turn, (batch, side) in enumerate([(5, 9), (6, 10), (11, 17), (5, 9)]):
        arguments = (torch.randn(batch, 2, side, side + 3, requires_grad=True), 7 + turn, 0.5 + turn)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            got = outcome(run, arguments, model)
        want = outcome(function, arguments, model)
        torch.testing.assert_close(
            [got["results"], got["gradients"]], [want["results"], want["gradients"]], atol=1e-3, rtol=1e-3
        )


def test_a_diffusion_unet():
    blocks = {"down_block_types": ("DownBlock2D", "AttnDownBlock2D"), "up_block_types": ("AttnUpBlock2D", "UpBlock2D")}
    unet = diffusers.UNet2DModel(block_out_channels=(8, 16), layers_per_block=1, norm_num_groups=4, **blocks).eval()
    arguments = torch.randn(2, 3, 8, 8), torch.tensor([3, 700])
    with torch.no_grad():
        assert_agree(compiled(unet)(*arguments).sample, unet(*arguments).sample, 1e-4)
