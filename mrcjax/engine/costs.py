"""What a sweep costs, worked out before its examples are tokenized."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mrcjax.data.examples import Example
from mrcjax.engine.base import Engine
from mrcjax.engine.pool import Task
from mrcjax.prompts.windows import Tokenizer, Windowing

_PROBES = 16
#: What a pair costs the host, however small the model, as so much arithmetic.
_FLOPS_BESIDE_A_PAIR = 3e7


def window_lengths(
    tokenizer: Tokenizer, windowing: Windowing, examples: Sequence[Example]
) -> tuple[Float[np.ndarray, " example"], Float[np.ndarray, " example"]]:
    """About how many windows each example has, and how long they are, going by its characters."""
    text = " ".join(example.passage[:2000] for example in examples[:_PROBES])
    tokens_per_character = len(tokenizer(text)) / max(len(text), 1)
    passage = np.array([len(example.passage) for example in examples]) * tokens_per_character
    question = np.array([len(example.question) for example in examples]) * tokens_per_character
    fixed = np.minimum(question, min(windowing.question_length, windowing.tokens / 2))
    fixed += sum(map(len, tokenizer.separators))
    room = np.maximum(windowing.tokens - fixed, 1)
    counts = 1 + np.ceil(np.maximum(passage - room, 0) / np.minimum(windowing.step, room))
    return counts, fixed + np.minimum(passage, room)


def pass_flops(task: Task, examples: Sequence[Example]) -> Float[np.ndarray, " example"]:
    """The cost of one whole forward pass over each example."""
    counts, lengths = window_lengths(task.model.tokenizer, task.windowing, examples)
    return counts * (task.model.network.flops(lengths) + _FLOPS_BESIDE_A_PAIR)


def passes(
    task: Task, engine: Engine, examples: Sequence[Example]
) -> Float[np.ndarray, " condition"]:
    """What each condition costs, in forward passes."""
    windows = [own[0] for own in task.windows(examples[:_PROBES])]
    flops = np.mean([engine.flops(window) for window in windows], axis=0) + _FLOPS_BESIDE_A_PAIR
    return flops / flops[0]
