"""Models and questions for the benchmarks. Those named `random-…` need no download."""

import pathlib
import string
import tempfile

import numpy as np

import mrcjax
from mrcjax.prompts.windows import Tokenizer
from mrcjax.prompts.words import count_words

#: Layers, width and heads, as in DistilBERT, BERT-base and MiniLM.
RANDOM_MODELS = {
    "random-distil": (6, 768, 12),
    "random-base": (12, 768, 12),
    "random-mini": (6, 384, 12),
    "random-tiny": (2, 32, 2),
}
_SCRATCH = tempfile.TemporaryDirectory()


def model_folder(name: str) -> str:
    """A name that both mrcjax and transformers open."""
    if name not in RANDOM_MODELS:
        return name
    import torch
    import transformers

    layers, width, heads = RANDOM_MODELS[name]
    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=heads,
    )
    folder = pathlib.Path(_SCRATCH.name) / name
    torch.manual_seed(0)
    transformers.BertForQuestionAnswering(config).save_pretrained(folder)
    texts = (f"{each.question} {each.passage}" for each in mrcjax.load_data("sample").examples)
    words = sorted({*count_words(map(str.lower, texts)), *string.punctuation})
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words]
    words += [f"[unused{at}]" for at in range(len(words), config.vocab_size)]
    (folder / "vocab.txt").write_text("\n".join(words))
    return str(folder)


def squad_like_lengths(count: int) -> list[int]:
    """About as SQuAD's windows are spread."""
    return np.random.RandomState(0).lognormal(5.08, 0.35, count).clip(40, 384).astype(int).tolist()


def questions(tokenizer: Tokenizer, lengths: list[int]) -> mrcjax.Dataset:
    """The sample's questions, with their passages repeated to fill windows of those lengths."""
    sample = mrcjax.load_data("sample").examples
    examples = []
    for at, length in enumerate(lengths):
        each = sample[at % len(sample)]
        room = length - len(tokenizer(each.question)) - sum(map(len, tokenizer.separators))
        text = " ".join([each.passage] * (length // 30 + 1))
        passage = text[: tokenizer(text).offsets[room - 1, 1]]
        examples.append(mrcjax.Example(f"q{at}", each.question, passage, (passage[:9],), (0, 9)))
    return mrcjax.Dataset("benchmark", tuple(examples), "en")
