"""Tiny random checkpoints written by transformers, and its models with our masks put in."""

import contextlib

import numpy as np
import torch
import transformers

from mrcjax import Role
from tests import tiny

_SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "max_position_embeddings": 98,
    "initializer_range": 0.3,
}
_MODERN = _SIZES | {"num_hidden_layers": 4, "local_attention": 12, "pad_token_id": 0}
#: The switches of the published v3 models and of mDeBERTa.
_DEBERTA = _SIZES | {
    "relative_attention": True,
    "position_biased_input": False,
    "position_buckets": 16,
    "pos_att_type": "p2c|c2p",
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
}
FAMILIES = {
    "camembert": ("camembert", _SIZES),
    "modernbert": ("modernbert", _MODERN),
    "modernbert-biased": (
        "modernbert",
        _MODERN
        | dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "classifier_bias"), True)
        | {"global_attn_every_n_layers": 2, "local_rope_theta": 50.0, "global_rope_theta": 700.0}
        | {"hidden_activation": "silu", "classifier_activation": "silu", "local_attention": 7},
    ),
    "deberta-v3": ("deberta-v2", _DEBERTA),
    "deberta-v2": (
        "deberta-v2",
        _DEBERTA | {"conv_kernel_size": 3, "conv_act": "gelu", "attention_head_size": 8},
    ),
    "deberta-own-projections": (
        "deberta-v2",
        _SIZES
        | {"relative_attention": True, "max_relative_positions": 20, "type_vocab_size": 2}
        | {"pos_att_type": ["c2p", "p2c"]},
    ),
    "deberta-one-term": ("deberta-v2", _DEBERTA | {"pos_att_type": ["p2c"]}),
    "deberta-absolute": ("deberta-v2", _SIZES),
    "bert": ("bert", _SIZES),
    "distilbert": (
        "distilbert",
        {"dim": 16, "hidden_dim": 24, "n_layers": 3, "n_heads": 2, "initializer_range": 0.3},
    ),
    "roberta": ("roberta", _SIZES | {"type_vocab_size": 1, "layer_norm_eps": 1e-5}),
    "xlm-roberta": ("xlm-roberta", _SIZES),
    "electra": ("electra", _SIZES | {"embedding_size": 16}),
    "electra-small": ("electra", _SIZES | {"embedding_size": 8}),
    "albert-v1": ("albert", _SIZES | {"embedding_size": 8, "hidden_act": "gelu"}),
    "albert-v2": (
        "albert",
        _SIZES | {"embedding_size": 16, "num_hidden_layers": 4, "num_hidden_groups": 2},
    ),
}


def write_checkpoint(folder, family):
    kind, sizes = FAMILIES[family]
    # RoBERTa gives padding's position to its padding id, so no word may have that id.
    words = ["[PAD]", "<pad>", *tiny.vocabulary()[1:]]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(words), **sizes)
    model = transformers.AutoModelForQuestionAnswering.from_config(config)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 1:
                weight += 0.2 * torch.randn_like(weight)
            elif kind == "modernbert":  # it scales some first weights down
                weight.normal_(0, 0.3)
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words))
    return folder


def load(folder):
    model, notes = transformers.AutoModelForQuestionAnswering.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True
    )
    assert not any(notes.values()), notes
    return model.eval()


def logits(model, ids, roles, mask=None):
    """`[window, token, 2]`, for `mask` of `[window, layer, head, row, col]`."""
    inputs = {
        "input_ids": torch.tensor(ids).long(),
        "attention_mask": torch.tensor(roles != 0).long(),
    }
    if model.config.model_type in ("bert", "electra", "albert", "deberta-v2"):
        inputs["token_type_ids"] = torch.tensor((roles & (Role.PASSAGE | Role.END_SEP)) != 0).long()
    with contextlib.nullcontext() if mask is None else hiding(mask):
        output = model(**inputs)
    return torch.stack([output.start_logits, output.end_logits], -1)


@contextlib.contextmanager
def hiding(mask):
    """Eager attention calls `softmax` once a layer, so the mask goes in there."""
    layers, softmax = iter(torch.tensor(np.array(mask)).unbind(1)), torch.nn.functional.softmax

    def masked(scores, **options):
        # What the model hides by itself must stay hidden in a row that has nothing else left.
        hidden = next(layers) | (scores < -1e30)
        return softmax(scores.masked_fill(hidden, -1e30), **options) * ~hidden

    torch.nn.functional.softmax = masked
    try:
        yield
    finally:
        torch.nn.functional.softmax = softmax
    assert next(layers, None) is None
