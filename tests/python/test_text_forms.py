"""StableHLO as people bring it."""

import re
from pathlib import Path

import pytest

import steppe
from programs import MALFORMED, PRODUCT, assert_identical, sample

X, W = sample("float32", 2, 3), sample("float32", 3, 5)

MHLO = """
module @jit_f.3 {
  func public @main(%x: tensor<2x3xf32>, %w: tensor<3x5xf32>) -> (tensor<2x5xf32>, tensor<2x3xf32>) {
    %0 = "mhlo.dot_general"(%x, %w) {
      dot_dimension_numbers = #mhlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>,
      precision_config = [#mhlo<"precision DEFAULT">, #mhlo<precision DEFAULT>]
    } : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
    %1 = mhlo.negate %x : tensor<2x3xf32>
    %2 = "mhlo.copy"(%1) : (tensor<2x3xf32>) -> tensor<2x3xf32>
    return %0, %2 : tensor<2x5xf32>, tensor<2x3xf32>
  }
}
"""
LOCATED = PRODUCT.replace("%x : tensor<2x3xf32>", "%x : tensor<2x3xf32> loc(#loc1)").replace(
    "%w: tensor<3x5xf32>", '%w: tensor<3x5xf32> loc("w")'
)
WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
# Longer than what is decoded at a time.
LONG_COMMENT = "// " + "\u00e9\u20ac\U0001f600" * 30_000

FORMS: dict[str, str | bytes] = {
    "CRLF": PRODUCT.replace("\n", "\r\n"),
    "CR and a comment": ("// made in 1999" + PRODUCT).replace("\n", "\r"),
    "a byte-order mark": PRODUCT.encode("utf-8-sig"),
    **{name: f"\ufeff{LONG_COMMENT}{PRODUCT}".replace("\n", "\r\n").encode(name) for name in WIDE},
    "a long comment": LONG_COMMENT + PRODUCT,
    "tabs": PRODUCT.replace(" ", "\t"),
    "no-break spaces": PRODUCT.replace("  ", "\u00a0\u00a0"),
    "comments": PRODUCT.replace("\n", " // return ``` }\n"),
    "locations": f'#loc0 = loc("f.py":3:0){LOCATED}#loc1 = loc("jit(f)/neg"(#loc0))',
    "a module": f"module @jit_f attributes {{mhlo.num_partitions = 1 : i32}} {{{PRODUCT}}}",
    "a fence": f"```mlir{PRODUCT}```",
    "a fence of tildes": f"~~~{PRODUCT}~~~\n",
    "a report": f"This is slow:\n\n```sh\npython f.py\n```\n\nIt prints\n\n```{PRODUCT}```\nThanks!\n",
    "all at once": f"```{PRODUCT}```".replace("\n", "\r\n").encode("utf-16"),
    "the mhlo prefix": PRODUCT.replace("stablehlo.", "mhlo."),
    "early MHLO": MHLO,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(form: str) -> None:
    for got, wanted in zip(steppe.compile(FORMS[form])(X, W), (X @ W, -X), strict=True):
        assert_identical(got, wanted)


def with_constant(value: str) -> str:
    return PRODUCT.replace("stablehlo.negate %x", f"stablehlo.constant {value}")


def with_resource(data: str, element: str = "f32") -> str:
    type_ = f"tensor<2x{element}>"
    return f"""func.func @main() -> {type_} {{
      %0 = stablehlo.constant dense_resource<"w.0"> : {type_}
      return %0 : {type_}
    }}
    {{-# external_resources: {{a: {{b: true}}}}, dialect_resources: {{builtin: {{"w.0": "0x{data}"}}}} #-}}"""


def test_a_constant_may_be_a_resource_of_the_file() -> None:
    assert steppe.compile(with_resource("040000000000803F00000040"))()[0].tolist() == [1, 2]
    assert steppe.compile(with_resource("010000000001", "i1"))()[0].tolist() == [False, True]


BYTECODE = (Path(__file__).parents[1] / "stablehlo" / "fixtures" / "tensors.mlirbc").read_bytes()

REFUSED: dict[str, str | bytes] = {
    "as_text()": "HloModule jit_f\n\nENTRY main.3 {\n  ROOT x = f32[] parameter(0)\n}",
    "elided (dense_resource)": with_constant("dense_resource<__elided__>"),
    "elided (opaque)": with_constant('opaque<"elided_large_const", "0xDEADBEEF">'),
    "elided (as dots)": with_constant("dense<...>"),
    "data is elided (as dots)": with_constant('dense<"...">'),
    "'w.0' has 4 bytes, expected 8": with_resource("040000000000803F"),
    "no element of i1": with_resource("010000000002", "i1"),
    "lacks its 4 bytes": with_resource("04"),
    "second Markdown block": f"```{PRODUCT}```\n```{PRODUCT}```",
    "converted as if it were text": BYTECODE.decode("latin-1").encode("utf-16"),
    "<program>:5:": f"See:\n\n```\n{MALFORMED}```".encode("utf-16"),
    ":1:2: got a NUL byte, as in binary data or in UTF-16 without": f"// \u00e9{PRODUCT}".encode("utf-16-le"),
    ":1:1: got a NUL byte": PRODUCT.encode("utf-32-be"),
    r":2:7: the text is not valid UTF-8 at '\xE9 no'": f"\n// caf\u00e9 noir{PRODUCT}".encode("cp1252"),
    ":3:4: the text is not valid UTF-8": b"\r\r// \xff\r",
    ":1:270004: the text is not valid UTF-8": LONG_COMMENT.encode() + b"\xc0\x80" + PRODUCT.encode(),
    ":1:4: the text is not valid UTF-8": "// \u20ac".encode("utf-8-sig")[:-1],
    ":2:4: the text is not valid UTF-16BE": f"\ufeff\n// \ud800{PRODUCT}".encode("utf-16-be", "surrogatepass"),
    "not valid UTF-16LE": PRODUCT.encode("utf-16") + b"\n",
    "not valid UTF-32LE": PRODUCT.encode("utf-32") + b"\0\0\x11\0",
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_refused_gets_its_cause(message: str) -> None:
    with pytest.raises(steppe.InputError, match=re.escape(message)):
        steppe.compile(REFUSED[message])
