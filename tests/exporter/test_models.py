import onnx
import pytest
import torch
import transformers

import exporter
from tests.support.exported import assert_matches, check, op_types, session
from tests.support.models import ARCHITECTURES

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def exported(name, size, **options):
    architecture = ARCHITECTURES[name]
    model = architecture.build(True)
    shapes = architecture.dynamic_shapes(model)
    inputs = architecture.inputs(model, *size)
    proto = exporter.export(model, kwargs=inputs, dynamic_shapes=shapes, **options)
    onnx.checker.check_model(proto, full_check=True)
    loaded = session(proto)
    for other in [size, (3, 12), (1, 1)]:
        assert_matches(loaded, model, (), architecture.inputs(model, *other))
    return proto


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_matches_eager_at_other_sizes_with_padding(name):
    # With a cache, the model pads or cuts a mask whose length is not that of the text.
    assert op_types(exported(name, (2, 7))).count("If") <= (name == "llama")


@pytest.mark.parametrize("name", ["bert", "llama", "gru"])
def test_an_example_batch_of_one_stays_dynamic(name):
    exported(name, (1, 4))


def test_a_decoder_exported_with_one_token_takes_several():
    exported("llama", (1, 1))


def test_attention_is_one_operator_from_opset_23(runtime_opset):
    runtime_opset(23)
    assert op_types(exported("llama", (2, 7), opset_version=23)).count("Attention") == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.nn.LSTM, {"bias": False}),
        (torch.nn.LSTM, {"proj_size": 2, "num_layers": 2, "bidirectional": True}),
        (torch.nn.GRU, {"num_layers": 2, "batch_first": True}),
        (torch.nn.RNN, {"nonlinearity": "relu", "bidirectional": True}),
        (torch.nn.RNN, {}),
    ],
    ids=["lstm-no-bias", "lstm-projected", "gru", "relu", "tanh"],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_recurrent_layers(kind, options, dtype):
    layer = kind(3, 5, dtype=dtype, **options).eval()
    example, other = torch.randn(4, 2, 3, dtype=dtype), torch.randn(6, 3, 3, dtype=dtype)
    check(layer, example, also=[(other,)], dynamic_shapes=({0: "a", 1: "b"},))


def test_recurrent_cells():
    lstm, gru = torch.nn.LSTMCell(3, 4), torch.nn.GRUCell(4, 2)
    check(lambda x: gru(lstm(x, lstm(x))[0]), torch.randn(2, 3))


def test_pytorchs_own_transformer():
    model = torch.nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval()

    def translate(source, target, padding):
        masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
        return model(source, target, **masks)

    def inputs(batch, length):
        padding = (torch.arange(length) > 1).expand(batch, -1)
        return torch.randn(batch, length, 8), torch.randn(batch, 3, 8), padding

    both = {0: "batch", 1: "length"}
    check(translate, *inputs(2, 5), also=[inputs(3, 7)], dynamic_shapes=(both, {0: "batch"}, both))


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize("kind", ["none", "causal", "flags", "bias", "row"])
def test_attention_masks(kind, opset, runtime_opset):
    runtime_opset(opset)
    flags = torch.tensor([[True, False, True, True], [False] * 4, [True] * 4])
    bias = torch.randn(3, 4).masked_fill(~flags, -torch.inf)
    masks = {"flags": [flags], "bias": [bias], "row": [flags[:1]]}.get(kind, [])

    def attend(*tensors):
        options = {"is_causal": kind == "causal", "enable_gqa": True}
        return torch.nn.functional.scaled_dot_product_attention(*tensors, **options)

    tensors = torch.randn(2, 4, 3, 8), torch.randn(2, 2, 4, 8), torch.randn(2, 2, 4, 6)
    check(attend, *tensors, *masks, opset_version=opset)


@pytest.mark.parametrize("keeps_length", [False, True])
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_packed_sequences(kind, keeps_length):
    layer, rnn = kind(3, 4, 2, batch_first=True, bidirectional=True).eval(), torch.nn.utils.rnn

    def encode(x, lengths):
        packed, state = layer(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        total = x.shape[1] if keeps_length else None
        padded, lengths = rnn.pad_packed_sequence(packed, True, -1.0, total)
        return padded.sum(-1) + x[:, :1, 0], lengths, state

    example = torch.randn(2, 5, 3), torch.tensor([3, 5])
    other = torch.randn(3, 7, 3), torch.tensor([2, 6, 1])
    check(encode, *example, also=[other], dynamic_shapes=({0: "batch", 1: "length"}, {0: "batch"}))


def test_a_cache_may_be_empty_at_run_time():
    architecture = ARCHITECTURES["llama"]
    model = architecture.build(True)
    example, shapes = architecture.inputs(model, 2, 3), architecture.dynamic_shapes(model)
    proto = exporter.export(model, kwargs=example, dynamic_shapes=shapes)
    for layer in example["past_key_values"].layers:
        layer.keys, layer.values = layer.keys[:, :, :0], layer.values[:, :, :0]
    assert_matches(proto, model, (), example | {"attention_mask": torch.ones(2, 3).long()})


def test_a_mixture_of_experts():
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 99}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "num_local_experts": 4}
    model = transformers.MixtralModel(transformers.MixtralConfig(**sizes, **heads, use_cache=False))
    others = [(torch.randint(99, shape),) for shape in [(3, 9), (1, 1)]]
    check(model.eval(), torch.randint(99, (2, 5)), also=others, dynamic_shapes=({0: "a", 1: "b"},))


def test_fake_quantisation():
    def quantise(x, scales, zeros):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 7),
            torch.fake_quantize_per_tensor_affine(x, scales[0], zeros[0], 0, 255),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -128, 127),
        )

    check(quantise, torch.randn(5, 2, 3), torch.tensor([0.02, 0.3]), torch.tensor([1, 9]).int())
