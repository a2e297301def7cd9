"""The products that torchao's configurations for the CPU come to."""

import pytest
import torch

import steppe.torch


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="steppe", fullgraph=True, options={"fallback": "error"}, **options)


def draw_bytes(*shape, dtype=torch.int8):
    return torch.randint(0, 256, shape, dtype=torch.uint8).view(dtype)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
@pytest.mark.parametrize(("rows", "terms", "columns"), [(1, 1000, 4096), (70, 260, 130), (5, 33, 7)])
def test_products_of_bytes_are_exact(rows, terms, columns, dtype):
    a = draw_bytes(rows, terms, dtype=dtype)
    for b in (draw_bytes(terms, columns), draw_bytes(columns, terms).T, draw_bytes(columns, terms + 1)[:, 1:].T):
        assert torch.equal(compiled(torch._int_mm)(a, b), a.int() @ b.int())


def test_dynamic_quantization_serves_any_count_of_rows():
    def linear(x, weights):
        scale = x.abs().amax(1, keepdim=True) / 127
        return torch._int_mm((x / scale).round().to(torch.int8), weights.T) * scale

    run, weights = compiled(linear, dynamic=True), draw_bytes(200, 256)
    for rows in (90, 77, 101, 3):
        x = torch.randn(rows, 256)
        torch.testing.assert_close(run(x, weights), linear(x, weights))


def test_weights_of_eight_bits():
    x, weights, scales = torch.randn(3, 128), draw_bytes(48, 128), torch.rand(48) / 100
    torch.testing.assert_close(
        compiled(torch._weight_int8pack_mm)(x, weights, scales), x @ weights.float().T * scales, rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("rows", "outputs", "group"), [(1, 128, 32), (2, 80, 64), (40, 112, 32), (9, 16, 128)])
def test_weights_of_four_bits(rows, outputs, group, dtype):
    terms = 256
    levels = torch.randint(0, 16, (outputs, terms), dtype=torch.int32)
    packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(levels, 1)
    x, factors = torch.randn(rows, terms).to(dtype), (torch.randn(terms // group, outputs, 2) / 50).to(dtype)
    scales, zeros = factors.double().repeat_interleave(group, 0).unbind(2)
    result = compiled(torch.ops.aten._weight_int4pack_mm_for_cpu)(x, packed, group, factors)
    torch.testing.assert_close(result, (x.double() @ ((levels.T - 8) * scales + zeros)).to(dtype))


def test_an_exported_model_keeps_its_weights_narrow(tmp_path):
    class Layers(torch.nn.Module):
        def __init__(self):
            super().__init__()
            levels = torch.randint(0, 16, (512, 1024), dtype=torch.int32)
            self.register_buffer("nibbles", torch.ops.aten._convert_weight_to_int4pack_for_cpu(levels, 1))
            self.register_buffer("factors", torch.randn(16, 512, 2) / 50)
            self.register_buffer("bytes", draw_bytes(512, 512))
            self.register_buffer("scales", torch.rand(512) / 1000)

        def forward(self, x):
            hidden = torch.ops.aten._weight_int4pack_mm_for_cpu(x, self.nibbles, 64, self.factors)
            return hidden @ self.bytes.float().T * self.scales

    model, path = Layers(), tmp_path / "narrow.steppe"
    exported = torch.export.export(model, (torch.randn(3, 1024),), dynamic_shapes=({0: torch.export.Dim("rows")},))
    steppe.torch.compile_exported(exported).save(path)
    assert path.stat().st_size < 512 * 1024 * 4
    program = steppe.load(path)
    for rows in (1, 3, 40):
        x = torch.randn(rows, 1024)
        torch.testing.assert_close(torch.from_numpy(program(x.numpy())[0]), model(x), rtol=1e-4, atol=1e-4)
