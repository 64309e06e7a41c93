"""Real architectures, built from their configurations with random weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers as hf


@dataclass(frozen=True)
class Architecture:
    #: `build(tiny)`; otherwise it has the size of the published model.
    build: Callable[[bool], torch.nn.Module]
    #: `inputs(model, batch, length)` gives keyword arguments, with padding where there is a mask.
    inputs: Callable[[Any, int, int], dict[str, Any]]
    dynamic_shapes: Callable[[Any], dict[str, Any]]


def _text(_model: Any, batch: int, length: int) -> dict[str, Any]:
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, (length + 1) // 2 :] = 0
    return {"input_ids": torch.randint(3, 90, (batch, length)), "attention_mask": mask}


def _left_padded_text(model: Any, batch: int, length: int) -> dict[str, Any]:
    inputs = _text(model, batch, length)
    return inputs | {"attention_mask": inputs["attention_mask"].flip(1)}


def _text_with_cache(model: Any, batch: int, length: int) -> dict[str, Any]:
    config, past = model.config, 2 * length + 1
    cache = hf.DynamicCache(config=config)
    for layer in range(config.num_hidden_layers):
        keys, values = torch.randn(2, batch, config.num_key_value_heads, past, config.head_dim)
        cache.update(keys, values, layer)
    mask = _left_padded_text(model, batch, past + length)["attention_mask"]
    return _text(model, batch, length) | {"attention_mask": mask, "past_key_values": cache}


def _translation(model: Any, batch: int, length: int) -> dict[str, Any]:
    return _text(model, batch, length) | {
        "decoder_input_ids": torch.randint(90, (batch, length + 2))
    }


def _speech(model: Any, batch: int, length: int) -> dict[str, Any]:
    shape = (batch, model.config.num_mel_bins, 2 * model.config.max_source_positions)
    return {
        "input_features": torch.randn(shape),
        "decoder_input_ids": torch.randint(90, (batch, length)),
    }


def _images(model: Any, batch: int, _length: int) -> dict[str, Any]:
    side = getattr(model.config, "image_size", 224)
    return {"pixel_values": torch.randn(batch, 3, side, side)}


def _images_of_any_size(_model: Any, batch: int, length: int) -> dict[str, Any]:
    return {"pixel_values": torch.randn(batch, 3, 96 + length, 96 + length)}


def _series(model: Any, batch: int, length: int) -> dict[str, Any]:
    return {"input": torch.randn(batch, length, model.input_size)}


def _pretrained_kind(kind: str, config: str, small: dict[str, Any], **always: Any) -> Any:
    def build(tiny: bool) -> torch.nn.Module:
        torch.manual_seed(0)
        return getattr(hf, kind)(getattr(hf, config)(**(always | small if tiny else always))).eval()

    return build


def _recurrent(kind: Any) -> Any:
    return lambda tiny: kind(8, 6 if tiny else 512, 2, batch_first=True, bidirectional=True).eval()


_SEQUENCE = {0: "batch", 1: "length"}
_TEXT = {"input_ids": _SEQUENCE, "attention_mask": _SEQUENCE}
_TARGET = {"decoder_input_ids": {0: "batch", 1: "target"}}
_SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 24,
}
_TOKENS = {"vocab_size": 99, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
_WHISPER = {"d_model": 16, "max_source_positions": 12, "decoder_start_token_id": 1} | {
    f"{side}_{setting}": 2
    for side in ("encoder", "decoder")
    for setting in ("layers", "attention_heads")
}


def _cache_shapes(model: Any) -> dict[str, Any]:
    cache = [{0: "batch", 2: "past"}] * (2 * model.config.num_hidden_layers)
    return _TEXT | {"attention_mask": {0: "batch", 1: "total"}, "past_key_values": cache}


ARCHITECTURES = {
    "bert": Architecture(
        _pretrained_kind("BertModel", "BertConfig", _SMALL | _TOKENS), _text, lambda _: _TEXT
    ),
    "gpt2": Architecture(
        _pretrained_kind(
            "GPT2Model",
            "GPT2Config",
            {"n_embd": 16, "n_layer": 2, "n_head": 4} | _TOKENS,
            use_cache=False,
        ),
        _left_padded_text,
        lambda _: _TEXT,
    ),
    "llama": Architecture(
        _pretrained_kind(
            "LlamaForCausalLM",
            "LlamaConfig",
            _SMALL | _TOKENS | {"num_key_value_heads": 2},
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=12,
            num_attention_heads=9,
            num_key_value_heads=3,
        ),
        _text_with_cache,
        _cache_shapes,
    ),
    "t5": Architecture(
        _pretrained_kind(
            "T5Model",
            "T5Config",
            {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 2, "vocab_size": 99},
            use_cache=False,
        ),
        _translation,
        lambda _: _TEXT | _TARGET,
    ),
    "whisper": Architecture(
        _pretrained_kind("WhisperModel", "WhisperConfig", _WHISPER | _TOKENS, use_cache=False),
        _speech,
        lambda _: {"input_features": {0: "batch"}} | _TARGET,
    ),
    "vit": Architecture(
        _pretrained_kind("ViTModel", "ViTConfig", _SMALL | {"image_size": 32}),
        _images,
        lambda _: {"pixel_values": {0: "batch"}},
    ),
    "resnet": Architecture(
        _pretrained_kind(
            "ResNetModel",
            "ResNetConfig",
            {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]},
        ),
        _images_of_any_size,
        lambda _: {"pixel_values": {0: "batch", 2: "height", 3: "width"}},
    ),
    "mobilenet": Architecture(
        _pretrained_kind(
            "MobileNetV2Model",
            "MobileNetV2Config",
            {"depth_multiplier": 0.25, "image_size": 32},
            initializer_range=0.2,
        ),
        _images,
        lambda _: {"pixel_values": {0: "batch"}},
    ),
    "lstm": Architecture(_recurrent(torch.nn.LSTM), _series, lambda _: {"input": _SEQUENCE}),
    "gru": Architecture(_recurrent(torch.nn.GRU), _series, lambda _: {"input": _SEQUENCE}),
}
