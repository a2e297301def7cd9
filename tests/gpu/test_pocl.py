"""Limits of an OpenCL device, which PoCL can be told to have."""

from support import run_steppe


def test_an_array_beyond_the_largest_buffer_names_that_limit(tmp_path):
    (tmp_path / "large.mlir").write_text("""func.func @main() -> tensor<134217728xi32> {
      %x = stablehlo.iota dim = 0 : tensor<134217728xi32>
      return %x : tensor<134217728xi32>
    }""")
    output = run_steppe("run", tmp_path / "large.mlir", "--device", "opencl", status=3, POCL_MEMORY_LIMIT="1")
    assert "allows 256 MiB in one buffer, and an array or a program's temporaries need 512 MiB" in output
