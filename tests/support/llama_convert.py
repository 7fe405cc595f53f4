"""Download SmolLM2-135M-Instruct (Hugging Face, Apache 2.0) and write it as an 8-bit GGUF file for llama.cpp.

.ci/install-services runs this with its own dependencies. llama.cpp's converter would need PyTorch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(name):
    return Path(hf_hub_download(REPOSITORY, name)).read_bytes()


def describe_network(writer, config):
    for add, key in [
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_bos_token_id, "bos_token_id"),
        (writer.add_eos_token_id, "eos_token_id"),
    ]:
        add(config[key])


def describe_tokenizer(writer, tokenizer):
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list([tokens[number] for number in range(len(tokens))])
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [" ".join(pair) if isinstance(pair, list) else pair for pair in tokenizer["model"]["merges"]]
    )


def interleave_halves(rows, head_size):
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    within_head = numpy.arange(head_size).reshape(2, -1).T.ravel()
    return rows[numpy.add.outer(numpy.arange(0, len(rows), head_size), within_head).ravel()]


def add_weights(writer, config, checkpoint):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    eight_bit = gguf.GGMLQuantizationType.Q8_0
    for source, tensor in sorted(safetensors.deserialize(checkpoint), key=lambda entry: entry[0]):
        stored = numpy.frombuffer(tensor["data"], numpy.uint8)
        weights = gguf.dequantize(stored, gguf.GGMLQuantizationType[tensor["dtype"]]).reshape(tensor["shape"])
        name = names.get_name(source, try_suffixes=[".weight"])
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = interleave_halves(weights, config["hidden_size"] // config["num_attention_heads"])
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, eight_bit), raw_dtype=eight_bit)
        else:
            writer.add_tensor(name, weights)


def convert(destination):
    config = json.loads(download("config.json"))
    writer = gguf.GGUFWriter(destination, arch="llama")
    describe_network(writer, config)
    describe_tokenizer(writer, json.loads(download("tokenizer.json")))
    add_weights(writer, config, download("model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1])
