"""Times llama.cpp's decoding of the model in `decoding.py`. Needs its programs, as from conda-forge, on the PATH."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import gguf
import transformers

from decoding import MODEL, PROMPT_TOKENS, TOKENS


def write_model(path: Path) -> None:
    """Good for timing only: it has no vocabulary, and the heads keep Hugging Face's order."""
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weights in model.named_parameters():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def seconds_per_token(path: Path) -> float:
    counts = {"-p": 0, "-d": PROMPT_TOKENS, "-n": TOKENS, "-t": len(os.sched_getaffinity(0)), "-r": 6, "-dev": "none"}
    options = [str(word) for pair in counts.items() for word in pair]
    output = subprocess.check_output(["llama-bench", "-m", path, "-o", "json", *options], stderr=subprocess.DEVNULL)
    return float(1 / json.loads(output)[0]["avg_ts"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_model(wide := Path(folder, "wide.gguf"))
        for form in ("F32", "Q8_0", "Q4_0"):
            narrow = Path(folder, "narrow.gguf")
            subprocess.run(["llama-quantize", "--pure", wide, narrow, form], capture_output=True, check=True)
            print(f"llama.cpp, {form}: {1e3 * seconds_per_token(narrow):.1f} ms for a token", flush=True)
