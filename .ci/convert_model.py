"""Fetches a small model that can call tools, and writes it as GGUF for llama-server: convert_model.py FILE."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (it teaches numpy the weights' bfloat16)
import numpy
from huggingface_hub import hf_hub_download
from safetensors import safe_open

REPOSITORY = "ibm-granite/granite-4.0-350m"
ARCHITECTURE = gguf.MODEL_ARCH.GRANITE  # this size has no Mamba layer and no experts
QUANTIZED = gguf.GGMLQuantizationType.Q8_0


def fetch(name: str) -> Path:
    return Path(hf_hub_download(REPOSITORY, name))


def describe_network(writer: gguf.GGUFWriter, config: dict) -> None:
    setters = {
        "max_position_embeddings": writer.add_context_length,
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "shared_intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rope_theta": writer.add_rope_freq_base,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "embedding_multiplier": writer.add_embedding_scale,
        "attention_multiplier": writer.add_attention_scale,
        "residual_multiplier": writer.add_residual_scale,
        "logits_scaling": writer.add_logit_scale,
    }
    for key, add in setters.items():
        add(config[key])


def describe_tokenizer(writer: gguf.GGUFWriter) -> None:
    file = fetch("tokenizer.json")
    tokenizer = json.loads(file.read_bytes())
    texts = {id: text for text, id in tokenizer["model"]["vocab"].items()}
    kinds = dict.fromkeys(texts, gguf.TokenType.NORMAL)
    for token in tokenizer["added_tokens"]:
        texts[token["id"]] = token["content"]
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for this way of splitting text
    writer.add_token_list([texts[id] for id in range(len(texts))])
    writer.add_token_types([kinds[id] for id in range(len(texts))])
    # The library finds the merges, the special tokens and the chat template in the folder.
    fetch("tokenizer_config.json")
    fetch("chat_template.jinja")
    gguf.SpecialVocab(file.parent, load_merges=True).add_to_gguf(writer)


def tensors(config: dict) -> Iterator[tuple[str, numpy.ndarray]]:
    """Under the names, and in the layout, of a Llama model."""
    head_size = config["hidden_size"] // config["num_attention_heads"]
    # Transformers rotates a head's row i with row i + half. llama.cpp rotates neighbours.
    paired = [row + half for row in range(head_size // 2) for half in (0, head_size // 2)]
    with safe_open(fetch("model.safetensors"), "numpy") as file:
        for name in file.offset_keys():
            weights = file.get_tensor(name).astype(numpy.float32)
            layer, _, part = name.partition(".shared_mlp.")
            if part == "input_linear.weight":
                middle = len(weights) // 2
                yield f"{layer}.mlp.gate_proj.weight", weights[:middle]
                yield f"{layer}.mlp.up_proj.weight", weights[middle:]
            elif part == "output_linear.weight":
                yield f"{layer}.mlp.down_proj.weight", weights
            elif name.endswith(("q_proj.weight", "k_proj.weight")):
                yield (
                    name,
                    weights[[head + row for head in range(0, len(weights), head_size) for row in paired]],
                )
            else:
                yield name, weights


def convert(target: Path) -> None:
    config = json.loads(fetch("config.json").read_bytes())
    unfinished = target.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    describe_network(writer, config)
    describe_tokenizer(writer)
    names = gguf.TensorNameMap(ARCHITECTURE, config["num_hidden_layers"])
    for name, weights in tensors(config):
        kind = QUANTIZED if weights.ndim > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
