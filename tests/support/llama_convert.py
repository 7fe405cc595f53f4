"""Download a small model (Hugging Face, Apache 2.0) and write it as 8-bit GGUF files for llama.cpp.

    llama_convert.py REPOSITORY WEIGHTS [PROJECTOR]

It knows SmolLM2, and SmolVLM, whose image encoder goes in the second file. .ci/install-services runs this with its own
dependencies. llama.cpp's converter would need PyTorch.
"""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import hf_hub_download

LANGUAGE_PREFIX = "model.text_model."
VISION_PREFIXES = ("model.vision_model.", "model.connector.")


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
    ]:
        add(config[key])


def describe_encoder(writer, config):
    vision = config["vision_config"]
    for add, value in [
        (writer.add_clip_projector_type, config["model_type"]),
        (writer.add_clip_has_vision_encoder, True),
        (writer.add_vision_use_gelu, True),
        (writer.add_vision_block_count, vision["num_hidden_layers"]),
        (writer.add_vision_head_count, vision["num_attention_heads"]),
        (writer.add_vision_embedding_length, vision["hidden_size"]),
        (writer.add_vision_feed_forward_length, vision["intermediate_size"]),
        (writer.add_vision_attention_layernorm_eps, vision["layer_norm_eps"]),
        (writer.add_vision_patch_size, vision["patch_size"]),
        (writer.add_vision_image_size, vision["image_size"]),
        # A picture is shrunk to one tile. At the model's own size it would be many, each as costly.
        (writer.add_vision_preproc_image_size, vision["image_size"]),
        (writer.add_vision_image_mean, [0.5, 0.5, 0.5]),
        (writer.add_vision_image_std, [0.5, 0.5, 0.5]),
        (writer.add_vision_projector_scale_factor, config["scale_factor"]),
        (writer.add_vision_projection_dim, config["text_config"]["hidden_size"]),
    ]:
        add(value)


def describe_tokenizer(writer, tokenizer, end_token):
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    tokens |= {added["id"]: added["content"] for added in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_eos_token_id(next(number for number, token in tokens.items() if token == end_token))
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


def add_weights(writer, architecture, config, tensors):
    names = gguf.TensorNameMap(architecture, config["num_hidden_layers"])
    eight_bit = gguf.GGMLQuantizationType.Q8_0
    for source, tensor in sorted(tensors.items()):
        stored = numpy.frombuffer(tensor["data"], numpy.uint8)
        weights = gguf.dequantize(stored, gguf.GGMLQuantizationType[tensor["dtype"]]).reshape(tensor["shape"])
        name = names.get_name(source.replace(LANGUAGE_PREFIX, "model."), try_suffixes=[".weight", ".bias"])
        if name.startswith("blk.") and name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = interleave_halves(weights, config["hidden_size"] // config["num_attention_heads"])
        # Positions are added as they are stored, so they must stay floats.
        if weights.ndim == 2 and "position" not in name:
            writer.add_tensor(name, gguf.quantize(weights, eight_bit), raw_dtype=eight_bit)
        else:
            writer.add_tensor(name, weights)


@contextmanager
def writing(destination, architecture):
    writer = gguf.GGUFWriter(destination, arch=architecture)
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(repository, destination, projector=None):
    def download(name):
        return Path(hf_hub_download(repository, name)).read_bytes()

    config = json.loads(download("config.json"))
    language = config.get("text_config", config)
    tensors = dict(safetensors.deserialize(download("model.safetensors")))
    encoder = {name: tensors.pop(name) for name in list(tensors) if name.startswith(VISION_PREFIXES)}
    with writing(destination, "llama") as writer:
        describe_network(writer, language)
        end_token = "<end_of_utterance>" if encoder else "<|im_end|>"
        describe_tokenizer(writer, json.loads(download("tokenizer.json")), end_token)
        add_weights(writer, gguf.MODEL_ARCH.LLAMA, language, tensors)
        if encoder:
            writer.add_chat_template(json.loads(download("chat_template.json"))["chat_template"])
    if encoder:
        with writing(projector, "clip") as writer:
            describe_encoder(writer, config)
            add_weights(writer, gguf.MODEL_ARCH.MMPROJ, config["vision_config"], encoder)


if __name__ == "__main__":
    convert(*sys.argv[1:])
