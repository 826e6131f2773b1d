"""The settings that jobs take, with their defaults. Each class is a section of the config."""

import dataclasses
from typing import Any, Literal

from mrcjax.errors import InputError
from mrcjax.settings.values import Checked, Finite, NonNegative, Positive, Share


@dataclasses.dataclass(frozen=True)
class Option:
    """How a config field meets the command line and the jobs."""

    #: As the help shows it: `--limit N`. A switch has no value, and turns the default round.
    flag: str = ""
    help: str = ""
    #: The verbs that take it, with spaces between them. By default, those of its section.
    verbs: str = ""
    #: The jobs' argument that gets it. By default, the one of the same name.
    keyword: str = ""
    #: Whether it may name a file, which a launcher must then ship.
    is_input: bool = False


def option(default: Any, *words: Any, **choices: Any) -> Any:
    return dataclasses.field(default=default, metadata={Option: Option(*words, **choices)})


class Unset(float):
    """A default that reads as its number, yet shows that nobody chose it."""


class UnsetCount(int):
    """The same for a whole number."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Windowing(Checked, section="windows"):
    """How passages are cut. All three count tokens."""

    #: By default the model's usual length, which is at most 512 for a transformer.
    length: Positive[int] | None = None
    #: From one window's start to the next one's (not their overlap).
    step: Positive[int] = 128
    question_length: Positive[int] = 64

    def within(self, most: int, usual: int | None = None) -> "Windowing":
        """Settles the length for a model that takes `most` tokens."""
        if (self.length or 0) > most:
            raise InputError(f"windows.length is {self.length}, but the model takes {most} tokens.")
        return dataclasses.replace(self, length=self.length or usual or most)

    @property
    def tokens(self) -> int:
        assert self.length, "`within` settles the length"
        return self.length


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding(Checked, section="decoding"):
    """How logits become an answer, and the answer a score."""

    #: For `attribute`, a language model may by default write 128 tokens.
    max_answer_length: Positive[int] = UnsetCount(30)  # noqa: RUF009
    #: Whether "no answer" competes. By default it does where the data has unanswerable questions.
    no_answer: bool | None = None
    #: By how much "no answer" must beat the best span.
    threshold: float = 0.0
    #: Overrides the metric that the language picks.
    metric: str | None = None
    #: What a language model writes for "no answer".
    no_answer_word: str = "unanswerable"
    #: `span`, `text` or `choices`. By default the model and the data decide.
    readout: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Effort(Checked, section="effort"):
    """How decoding is done. None of it changes an answer."""

    engine: Literal["fast", "dense"] = option("fast", "--engine NAME", "fast (default) or dense")
    #: Tokens in a batch on each device. The default suits the device.
    batch_tokens: Positive[int] | None = None
    #: About how much work a killed sweep loses.
    piece_seconds: Positive[float] = 30.0
    #: Splits a language model's weights over a host's devices. By default, where they fill one.
    shard_weights: bool | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe(Checked, section="train"):
    """What decides a trained model's weights. The defaults are the attention-zone paper's."""

    #: A zone's name, or any entry of a conditions file, hidden throughout training.
    mask: Any = option(None, "--mask ZONE", "hidden in training, and in the result", "train plan")
    epochs: Positive[Finite] = 3.0
    steps: Positive[int] | None = option(None, "--steps N", "by default, three epochs")
    batch_size: Positive[int] = option(64, "--batch-size N", "windows in a step, on all devices")
    optimizer: Literal["adamw", "adadelta"] = "adamw"
    learning_rate: Positive[Finite] = option(Unset(3e-5), "--learning-rate X", "at its peak")
    #: After the warm-up, the rate falls to zero (`linear`) or stays (`constant`).
    schedule: Literal["linear", "constant"] = "linear"
    #: The share of the steps over which the rate rises from zero.
    warmup: Share = 0.1
    #: How fast the gradient's mean and its mean square forget. AdaDelta uses the second.
    beta1: Share = 0.9
    beta2: Share = 0.999
    epsilon: Positive[Finite] = 1e-6
    #: The paper's code does without it.
    bias_correction: bool = True
    #: Spares biases and layer norms.
    weight_decay: Share = 0.01
    #: The largest norm of the gradient.
    clip: Positive[float] | None = 1.0
    #: If set, the result is a moving average of the weights with this decay.
    average: Share | None = None
    dropout: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loop(Checked, section="loop"):
    """How training is run and watched. Beyond rounding, none of it changes the weights."""

    #: Splits the weights and the optimizer's state over the devices.
    shard_weights: bool = False
    #: The most windows that a device takes at once. By default, what fits its memory.
    microbatch: Positive[int] | None = None
    #: Recomputes each layer in the backward pass. By default, only where memory is short.
    remat: bool | None = None
    checkpoint_seconds: Positive[float] = 120.0
    #: Whether the last checkpoint stays once the model is saved.
    keep_checkpoints: bool = True
    #: Steps between evaluations. By default, one epoch.
    eval_every: Positive[int] | None = None
    #: Evaluations before the last use a sample of this size.
    eval_limit: Positive[int] | None = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class BiDAF(Checked, section="bidaf"):
    """The shape of a new BiDAF model. The defaults are its paper's."""

    #: A GloVe or word2vec text file. Its vectors stay fixed; without one, they are learned.
    vectors: str | None = option(None, "--vectors FILE", "GloVe text, for bidaf", is_input=True)
    hidden: Positive[int] = 100
    #: Of learned word vectors.
    word_width: Positive[int] = 100
    character_width: Positive[int] = 8
    filters: Positive[int] = 100
    filter_width: Positive[int] = 5
    dropout: Share = 0.2
    #: Two of the paper's ablations. The other two are the masks `p2q` and `q2p`.
    words: bool = True
    characters: bool = True
    #: Puts a gated skip connection around each LSTM.
    highway_lstm: bool = False
    #: Answers with one entity, whose probability is summed over its mentions.
    #: By default it does where every training answer is an `@entity`.
    cloze: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.words or self.characters):
            raise InputError("bidaf.words and bidaf.characters cannot both be off.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pruning(Checked, section="prune"):
    """How heads or cells are chosen for removal."""

    #: On the questions that accept each round, and on those that check the result.
    max_drop: NonNegative[float] = option(1.0, "--max-drop POINTS", "the F1 or accuracy to lose")
    #: The most that one round removes, as a share of all.
    round_share: Positive[Share] = 0.125
    #: The most examples on which a round ranks all that remains.
    probes: Positive[int] = 128
    #: The share of the clusters that takes no part in the choice, and gives the reported loss.
    held_out: Positive[Share] = 0.5
    #: Among how many random orders the held-out questions are dealt out.
    random_orders: Positive[int] = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Confirming(Checked, section="confirm"):
    """Which of a run's effects are tested again."""

    top: Positive[int] = option(10, "--top N", "how many of the largest effects")
    #: One head seldom changes an answer, but nearly always moves the log-probability.
    metric: str | None = option(None, "--metric NAME", "such as f1; by default, the run's finest")
    curve: tuple[Positive[int], ...] | None = option(
        None, "--curve LIST", "also test so many of the best heads together: 1,2,4,8,16"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Attributing(Checked, section="attribute"):
    """What an answer is attributed to."""

    unit: Literal["sentence", "document"] = option(
        "sentence", "--unit KIND", "sentence (default) or document"
    )
    candidates: Positive[int] = option(4, "--candidates N", "how many of the best are deleted")
    reply: str | None = option(None, "--reply FIELD", "follow the answers that a system logged")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hosts(Checked, section="hosts"):
    """Where a job's other processes are. On one machine, nothing is set."""

    distributed: bool = option(False, "--distributed", "find the other hosts of a TPU slice")
    coordinator: str | None = option(None, "--coordinator HOST:PORT", "where process 0 listens")
    num_processes: Positive[int] | None = option(None, "--num-processes N", "how many the job has")
    process_id: NonNegative[int] | None = option(None, "--process-id I", "which this is, from 0")
    #: After how many silent seconds a peer counts as dead, and the job ends.
    heartbeat_timeout: Positive[int] = 100
