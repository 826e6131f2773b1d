"""What sets the transformer families apart: names, and a few numbers. One entry each."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mrcjax.errors import InputError
from mrcjax.values import Finite, NonNegative, Positive, Share, checked, field_types


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A checkpoint's `config.json`, in our words."""

    family: str
    vocabulary: Positive[int]
    positions: Positive[int]
    width: Positive[int]
    inner_width: Positive[int]
    layers: Positive[int]
    heads: Positive[int]
    activation: str = "gelu"
    epsilon: NonNegative[Finite] = 1e-12
    segments: NonNegative[int] = 0
    #: Set where the embeddings are projected to `width`.
    embedding_width: Positive[int] | None = None
    first_position: int = 0
    #: How many sets of weights the layers share, where they do.
    groups: Positive[int] | None = None
    hidden_dropout: Share = 0.1
    attention_dropout: Share = 0.1
    mix_dropout: Share = 0.0
    head_dropout: Share = 0.0
    #: Set only where it departs from what is usual for the family, as it enters the fingerprint.
    segment_ids: bool | None = None

    @property
    def marks_segments(self) -> bool:
        """Whether the passage gets segment 1. Otherwise every token gets segment 0."""
        usual = not self.first_position
        return self.segments > 1 and (usual if self.segment_ids is None else self.segment_ids)


@dataclasses.dataclass(frozen=True)
class Family:
    #: Stands before `ForQuestionAnswering` in transformers' class.
    title: str
    prefix: str
    #: A field of `Architecture` → its key in `config.json`.
    config: Mapping[str, str]
    #: Our modules → the checkpoint's. Several are joined along their outputs.
    embedding: Mapping[str, str]
    layer_prefix: str
    layer: Mapping[str, str | tuple[str, ...]]
    positions_follow_padding: bool = False
    always_projects: bool = False


_BERT = Family(
    title="Bert",
    prefix="bert",
    config={
        "vocabulary": "vocab_size",
        "positions": "max_position_embeddings",
        "width": "hidden_size",
        "inner_width": "intermediate_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "activation": "hidden_act",
        "epsilon": "layer_norm_eps",
        "segments": "type_vocab_size",
        "hidden_dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "mix_dropout": "hidden_dropout_prob",
    },
    embedding={
        "words": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "segments": "embeddings.token_type_embeddings",
        "norm": "embeddings.LayerNorm",
    },
    layer_prefix="encoder.layer.{}",
    layer={
        "qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
        "out": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "up": "intermediate.dense",
        "down": "output.dense",
        "output_norm": "output.LayerNorm",
    },
)
_ROBERTA = dataclasses.replace(
    _BERT, title="Roberta", prefix="roberta", positions_follow_padding=True
)

#: By the `model_type` of `config.json`.
FAMILIES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": dataclasses.replace(_ROBERTA, title="XLMRoberta"),
    "camembert": dataclasses.replace(_ROBERTA, title="Camembert"),
    "electra": dataclasses.replace(
        _BERT,
        title="Electra",
        prefix="electra",
        config={**_BERT.config, "embedding_width": "embedding_size"},
        embedding={**_BERT.embedding, "projection": "embeddings_project"},
    ),
    "albert": Family(
        title="Albert",
        prefix="albert",
        config={**_BERT.config, "embedding_width": "embedding_size", "groups": "num_hidden_groups"},
        embedding={**_BERT.embedding, "projection": "encoder.embedding_hidden_mapping_in"},
        layer_prefix="encoder.albert_layer_groups.{}.albert_layers.0",
        layer={
            "qkv": ("attention.query", "attention.key", "attention.value"),
            "out": "attention.dense",
            "attention_norm": "attention.LayerNorm",
            "up": "ffn",
            "down": "ffn_output",
            "output_norm": "full_layer_layer_norm",
        },
        always_projects=True,
    ),
    "distilbert": Family(
        title="DistilBert",
        prefix="distilbert",
        config={
            "vocabulary": "vocab_size",
            "positions": "max_position_embeddings",
            "width": "dim",
            "inner_width": "hidden_dim",
            "layers": "n_layers",
            "heads": "n_heads",
            "activation": "activation",
            "hidden_dropout": "dropout",
            "attention_dropout": "attention_dropout",
            "head_dropout": "qa_dropout",
        },
        embedding=_BERT.embedding,
        layer_prefix="transformer.layer.{}",
        layer={
            "qkv": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
            "out": "attention.out_lin",
            "attention_norm": "sa_layer_norm",
            "up": "ffn.lin1",
            "down": "ffn.lin2",
            "output_norm": "output_layer_norm",
        },
    ),
}

#: Settings that would change the arithmetic, with the one value that the encoder computes.
_FIXED = {"position_embedding_type": "absolute", "inner_group_num": 1, "is_decoder": False}


def read_architecture(config: Mapping[str, Any]) -> Architecture:
    name = config["model_type"]
    for key, value in _FIXED.items():
        if config.get(key) not in (value, None):
            raise InputError(f"config.json has {key} = {config[key]!r}; only {value!r} is known.")
    family = FAMILIES[name]
    fields = {
        field: checked(field_types(Architecture)[field], config[key], f"config.json's {key}")
        for field, key in family.config.items()
        if key in config
    }
    for field in dataclasses.fields(Architecture)[1:]:
        if field.default is dataclasses.MISSING and field.name not in fields:
            raise InputError(f"config.json has no {family.config[field.name]}.")
    if family.positions_follow_padding:
        padding = config.get("pad_token_id", 1)
        fields["first_position"] = 1 + checked(
            NonNegative[int], padding, "config.json's pad_token_id"
        )
    if fields["width"] % fields["heads"]:
        sizes = f"{fields['heads']} heads, which do not divide its width of {fields['width']}"
        raise InputError(f"config.json has {sizes}.")
    if fields["positions"] <= fields.get("first_position", 0):
        raise InputError("config.json's max_position_embeddings leaves no position for a token.")
    if fields.get("embedding_width") == fields["width"] and not family.always_projects:
        del fields["embedding_width"]
    return Architecture(name, **fields)


def checkpoint_names(family: Family, ours: str) -> tuple[str, ...]:
    """What a checkpoint calls one of the encoder's arrays, without the family's prefix."""
    *modules, leaf = ours.split(".")
    suffix = "bias" if leaf == "bias" else "weight"
    if modules == ["span"]:
        return (f"qa_outputs.{suffix}",)
    if modules[0] == "embedding":
        return (f"{family.embedding[modules[1]]}.{suffix}",)
    _, index, module = modules
    theirs = family.layer[module]
    names = (theirs,) if isinstance(theirs, str) else theirs
    return tuple(f"{family.layer_prefix.format(index)}.{name}.{suffix}" for name in names)
