"""The settings that jobs take, with their defaults. Each class is a section of the config."""

import dataclasses
from numbers import Integral
from typing import Any

from mrcjax.errors import InputError, check_choice, check_positive, check_share


def check_sample(limit: int | None, seed: int, budget: float = 1.0) -> None:
    if limit is not None and not (isinstance(limit, Integral) and limit >= 1):
        raise InputError(f"limit must be a whole number above 0, not {limit!r}.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise InputError(f"seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    if not 0 < budget <= 1:
        raise InputError(f"budget is a share, above 0 and at most 1, not {budget}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding:
    """How logits become an answer, and the answer a score."""

    max_answer_length: int = 30
    #: Whether "no answer" competes. By default it does where the data has unanswerable questions.
    no_answer: bool | None = None
    #: By how much "no answer" must beat the best span.
    threshold: float = 0.0
    #: Overrides the metric that the language picks.
    metric: str | None = None

    def __post_init__(self) -> None:
        check_positive("decoding", self, "max_answer_length")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Effort:
    """How decoding is done. None of it changes an answer."""

    engine: str = "fast"
    #: Tokens in a batch on each device. The default suits the device.
    batch_tokens: int | None = None
    #: About how much work a killed sweep loses.
    piece_seconds: float = 30.0

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, ("fast", "dense"))
        check_positive("effort", self, "batch_tokens", "piece_seconds")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """What decides a trained model's weights. The defaults are the attention-zone paper's."""

    #: A zone's name, or any entry of a conditions file, hidden throughout training.
    mask: Any = None
    epochs: float = 3.0
    #: Overrides `epochs`.
    steps: int | None = None
    batch_size: int = 64
    optimizer: str = "adamw"
    learning_rate: float = 3e-5
    #: After the warm-up, the rate falls to zero (`linear`) or stays (`constant`).
    schedule: str = "linear"
    #: The share of the steps over which the rate rises from zero.
    warmup: float = 0.1
    #: How fast the gradient's mean and its mean square forget. AdaDelta uses the second.
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
    #: The paper's code does without it.
    bias_correction: bool = True
    #: Spares biases and layer norms.
    weight_decay: float = 0.01
    #: The largest norm of the gradient.
    clip: float | None = 1.0
    #: If set, the result is a moving average of the weights with this decay.
    average: float | None = None
    dropout: bool = True

    def __post_init__(self) -> None:
        check_choice("optimizer", self.optimizer, ("adamw", "adadelta"))
        check_choice("schedule", self.schedule, ("linear", "constant"))
        check_positive("train", self, "epochs", "steps", "batch_size", "learning_rate", "clip")
        check_share("train", self, "warmup", "beta1", "beta2", "weight_decay", "average")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loop:
    """How training is run and watched. Beyond rounding, none of it changes the weights."""

    #: Splits the weights and the optimizer's state over the devices.
    shard_weights: bool = False
    #: The most windows that a device takes at once. By default, what fits its memory.
    microbatch: int | None = None
    #: Recomputes each layer in the backward pass. By default, only where memory is short.
    remat: bool | None = None
    checkpoint_seconds: float = 120.0
    #: Whether the last checkpoint stays once the model is saved.
    keep_checkpoints: bool = True
    #: Steps between evaluations. By default, one epoch.
    eval_every: int | None = None
    #: Evaluations before the last use a sample of this size.
    eval_limit: int | None = 1000

    def __post_init__(self) -> None:
        check_positive("loop", self, "microbatch", "checkpoint_seconds", "eval_every", "eval_limit")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BiDAF:
    """The shape of a new BiDAF model. The defaults are its paper's."""

    #: A GloVe or word2vec text file. Its vectors stay fixed; without one, they are learned.
    vectors: str | None = None
    hidden: int = 100
    #: Of learned word vectors.
    word_width: int = 100
    character_width: int = 8
    filters: int = 100
    filter_width: int = 5
    dropout: float = 0.2
    #: Two of the paper's ablations. The other two are the masks `p2q` and `q2p`.
    words: bool = True
    characters: bool = True
    #: Puts a gated skip connection around each LSTM.
    highway_lstm: bool = False
    #: Answers with one entity, whose probability is summed over its mentions.
    #: By default it does where every training answer is an `@entity`.
    cloze: bool | None = None

    def __post_init__(self) -> None:
        sizes = ("hidden", "word_width", "character_width", "filters", "filter_width")
        check_positive("bidaf", self, *sizes)
        check_share("bidaf", self, "dropout")
        if not (self.words or self.characters):
            raise InputError("bidaf.words and bidaf.characters cannot both be off.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pruning:
    """How heads are chosen for removal."""

    #: In points of F1, on the passages that guide the choice.
    max_drop: float = 1.0
    #: The most heads that one round removes, as a share of all.
    round_share: float = 0.125
    #: The examples on which each round measures every head.
    probes: int = 128
    #: The share of the passages that takes no part in the choice, and gives the reported loss.
    held_out: float = 0.5
    #: How many random orders the curve is compared with.
    random_orders: int = 3

    def __post_init__(self) -> None:
        check_positive("prune", self, "round_share", "probes", "held_out", "random_orders")
        check_share("prune", self, "round_share", "held_out")
        if self.max_drop < 0:
            raise InputError(f"prune.max_drop must be 0 or more, not {self.max_drop}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hosts:
    """Where a job's other processes are. On one machine, nothing is set."""

    #: Look for peers as on a TPU slice, even where the environment names none.
    distributed: bool = False
    coordinator: str | None = None
    num_processes: int | None = None
    process_id: int | None = None
    #: After how many silent seconds a peer counts as dead, and the job ends.
    heartbeat_timeout: int = 100
