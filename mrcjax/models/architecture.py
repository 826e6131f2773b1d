"""How a transformer family is described: its sizes and switches, and its checkpoints' names."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from mrcjax.errors import InputError
from mrcjax.settings.values import Finite, NonNegative, Positive, Share, checked, field_types

Entries = Mapping[str, Any]
GLOBAL, LOCAL = "full_attention", "sliding_attention"
#: What most families' configs call these fields.
SIZES = {
    "vocabulary": "vocab_size",
    "positions": "max_position_embeddings",
    "width": "hidden_size",
    "inner_width": "intermediate_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A checkpoint's `config.json`, in our words. The defaults are BERT's."""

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
    #: Where it is not `hidden_dropout`.
    embedding_dropout: Share | None = None
    #: Within the feed-forward block.
    inner_dropout: Share = 0.0
    #: Whether a learned vector for each position is added to the words'.
    absolute_positions: bool = True
    #: Norms stand before attention and feed-forward block, not after them.
    pre_norm: bool = False
    #: The feed-forward block multiplies its activation by a second projection.
    gated: bool = False
    attention_bias: bool = True
    feed_bias: bool = True
    norm_bias: bool = True
    #: For each layer: the base of its rotary positions, and how far from itself a token attends.
    rotary_bases: tuple[float, ...] = ()
    #: A global layer's radius is `positions`.
    radii: tuple[int, ...] = ()
    causal: bool = False
    rms_norm: bool = False
    #: Where they are not `heads`, `width // heads` and `attention_bias`.
    key_heads: Positive[int] | None = None
    head_width: Positive[int] | None = None
    mix_bias: bool | None = None
    #: Each head's queries and keys pass through a norm.
    head_norms: bool = False
    #: That norm takes all of a token's heads as one vector.
    joint_head_norms: bool = False
    #: An RMS norm multiplies by one plus its weight.
    offset_norms: bool = False
    #: Rotary positions turn only so many of a head's first numbers.
    rotary_width: int | None = None
    #: These are the fields of `Attention`.
    score_scale: float | None = None
    score_cap: Positive[Finite] | None = None

    @property
    def marks_segments(self) -> bool:
        """Whether the passage gets segment 1. Otherwise every token gets segment 0."""
        usual = not self.first_position
        return self.segments > 1 and (usual if self.segment_ids is None else self.segment_ids)

    @property
    def head_dim(self) -> int:
        return self.head_width or self.width // self.heads

    @property
    def key_width(self) -> int:
        """A token's keys have this many numbers, and so do its values."""
        return (self.key_heads or self.heads) * self.head_dim


@dataclasses.dataclass(frozen=True, eq=False)
class Family:
    #: How transformers' classes begin.
    title: str
    #: Stands before the name of every weight but the head's.
    prefix: str
    #: Takes the family, its architecture and the precision.
    network: Callable[..., Any]
    #: A field of `Architecture` → its key in `config.json`.
    config: Mapping[str, str]
    #: Our modules → the checkpoint's, outside the layers and in them. Several are joined.
    #: A module's `bias` is the checkpoint's `bias`, and its other array is the `weight`.
    modules: Mapping[str, str]
    layer_prefix: str
    layer: Mapping[str, str | tuple[str, ...]]
    #: The last of these gives the logits.
    head: Mapping[str, str] = dataclasses.field(default_factory=lambda: {"span": "qa_outputs"})
    #: Weights that its checkpoints may hold, and that transformers does not read either.
    ignored: tuple[str, ...] = ()
    #: Keys of `config.json` that would change the arithmetic, with the one value that we compute.
    fixed: Entries = dataclasses.field(default_factory=dict)
    #: Fields whose value, where `config.json` is silent, is not BERT's.
    defaults: Entries = dataclasses.field(default_factory=dict)
    #: `config.json` and the fields so far → those that no single key gives.
    derive: Callable[[Entries, Entries], Entries] | None = None
    #: A subclass, where the family has fields of its own.
    architecture: Any = Architecture
    #: Whether its layers' kernels are stored as `[outputs, inputs]`, as in PyTorch's `Linear`.
    outputs_first: bool = True
    #: Whether each head's query, key and value are stored together, and not all queries first.
    interleaves_heads: bool = False

    def read(self, config: Entries) -> Architecture:
        for key, value in self.fixed.items():
            require(config, key, value)
        fields, kinds = dict(self.defaults), field_types(self.architecture)
        for field, key in self.config.items():
            if key in config:
                fields[field] = entry(config, key, kinds[field])
            elif field not in fields and not hasattr(self.architecture, field):
                raise InputError(f"config.json has no {key}.")
        derived = self.derive(config, fields) if self.derive else {}
        shape = self.architecture(config["model_type"], **{**fields, **derived})
        if shape.width % shape.heads and not shape.head_width:
            sizes = f"{shape.heads} heads, which do not divide its width of {shape.width}"
            raise InputError(f"config.json has {sizes}.")
        if shape.key_heads and shape.heads % shape.key_heads:
            sizes = f"{shape.heads} heads, which {shape.key_heads} keys do not divide"
            raise InputError(f"config.json has {sizes}.")
        if shape.rotary_bases and (shape.rotary_width or shape.head_dim) % 2:
            raise InputError(f"Rotary positions need heads of an even width, not {shape.head_dim}.")
        if shape.positions <= shape.first_position:
            raise InputError(
                "config.json's max_position_embeddings leaves no position for a token."
            )
        return shape

    def transposes(self, ours: str) -> bool:
        return self.outputs_first and ours.endswith("kernel")

    def names(self, ours: str) -> tuple[str, ...]:
        """Gives what a checkpoint calls one of the network's arrays."""
        module, _, leaf = ours.rpartition(".")
        suffix = "bias" if leaf == "bias" else "weight"
        if module in self.head:
            return (f"{self.head[module]}.{suffix}",)
        if module in self.modules:
            return (f"{self.prefix}.{self.modules[module]}.{suffix}",)
        _, index, *inside = module.split(".", 2)
        theirs = self.layer[inside[0] if inside else leaf]
        layer = f"{self.prefix}.{self.layer_prefix.format(index)}"
        names = (theirs,) if isinstance(theirs, str) else theirs
        return tuple(f"{layer}.{name}.{suffix}" if inside else f"{layer}.{name}" for name in names)


def entry(config: Entries, key: str, kind: Any, default: Any = None) -> Any:
    """Gives a checked value of `config.json`."""
    return checked(kind, config.get(key, default), f"config.json's {key}")


def require(config: Entries, key: str, value: Any) -> None:
    """Refuses a switch that we do not compute."""
    if config.get(key) not in (value, None):
        raise InputError(f"config.json has {key} = {config[key]!r}; only {value!r} is known.")


def layer_types(config: Entries, is_local: list[bool]) -> list[str]:
    """Gives those that `config.json` lists, or else the family's pattern."""
    types = entry(config, "layer_types", list[str] | None)
    if types and (len(types) != len(is_local) or not {*types} <= {GLOBAL, LOCAL}):
        raise InputError(
            f"config.json's layer_types must be {len(is_local)} of {GLOBAL} and {LOCAL}."
        )
    return types or [LOCAL if each else GLOBAL for each in is_local]
