"""A checkpoint's subword tokenizer.

This uses `tokenizers` directly: importing transformers takes seconds, and PyTorch with it.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from mrcjax.errors import InputError
from mrcjax.prompts.windows import Tokens

VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json")
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "spiece.model",
    "sentencepiece.bpe.model",
)
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


class SubwordTokenizer:
    """Built from the content of those `TOKENIZER_FILES` that a checkpoint has."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        settings = json.loads(files.get("tokenizer_config.json", b"{}"))
        self._inner = _build(files, settings)
        # A saved tokenizer often truncates, which would lose a long passage's later windows.
        self._inner.no_truncation()
        self._inner.no_padding()
        if isinstance(self._inner.normalizer, normalizers.BertNormalizer):
            for key in _BERT_SETTINGS.keys() & settings.keys():
                setattr(self._inner.normalizer, _BERT_SETTINGS[key], settings[key])
        self.separators = self._find_separators()

    def __call__(self, text: str) -> Tokens:
        encoding = self._inner.encode(text, add_special_tokens=False)
        offsets = np.array(encoding.offsets, np.int32).reshape(-1, 2)
        return Tokens(np.array(encoding.ids, np.int32), offsets, encoding.tokens)

    @property
    def vocabulary(self) -> Mapping[str, int]:
        return self._inner.get_vocab()

    def _find_separators(self) -> tuple[Tokens, Tokens, Tokens]:
        pair = self._inner.encode("a", "a")
        tokens = Tokens(
            np.array(pair.ids, np.int32), np.zeros((len(pair), 2), np.int32), pair.tokens
        )
        first, second = ([i for i, s in enumerate(pair.sequence_ids) if s == n] for n in (0, 1))
        if not (first and second and first[0] == 1):
            raise InputError("The tokenizer does not put one [CLS] token before a pair of texts.")
        return tokens[:1], tokens[first[-1] + 1 : second[0]], tokens[second[-1] + 1 :]


def _build(files: Mapping[str, bytes], settings: Mapping[str, Any]) -> tokenizers.Tokenizer:
    if "tokenizer.json" in files:
        return tokenizers.Tokenizer.from_str(files["tokenizer.json"].decode("utf-8-sig"))
    if "vocab.txt" in files:
        built = _wordpiece(_lines(files["vocab.txt"]))
    elif "vocab.json" in files and "merges.txt" in files:
        prefix_space = settings.get("add_prefix_space", False)
        built = _byte_pairs(
            json.loads(files["vocab.json"]), _lines(files["merges.txt"]), prefix_space
        )
    else:
        raise InputError(
            "There is no tokenizer.json, vocab.txt, or vocab.json with merges.txt. With "
            "transformers, AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER) writes one."
        )
    added = json.loads(files.get("added_tokens.json", b"{}"))
    built.add_tokens(sorted(added, key=added.get))
    return built


def _lines(content: bytes) -> list[str]:
    # Not `splitlines`: the Chinese vocabulary has a Unicode line separator as a token.
    return content.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")


def _wordpiece(words: list[str]) -> tokenizers.Tokenizer:
    ids = {word: index for index, word in enumerate(words)}
    built = tokenizers.Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    # Where no setting says, many capitals mean a cased model. Uncased vocabularies have a few.
    capitals = sum(word != word.lower() for word in words if word.isalpha())
    built.normalizer = normalizers.BertNormalizer(lowercase=capitals < 0.01 * len(words))
    built.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    built.post_processor = processors.BertProcessing(
        ("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"])
    )
    built.add_special_tokens(
        [t for t in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]") if t in ids]
    )
    return built


def _byte_pairs(ids: dict[str, int], merges: list[str], prefix_space: bool) -> tokenizers.Tokenizer:
    halves = (line.partition(" ") for line in merges if line and not line.startswith("#version"))
    pairs = [(left, right) for left, _, right in halves]
    built = tokenizers.Tokenizer(models.BPE(ids, pairs))
    built.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    built.post_processor = processors.RobertaProcessing(
        ("</s>", ids["</s>"]), ("<s>", ids["<s>"]), add_prefix_space=prefix_space
    )
    built.add_special_tokens([t for t in ("<s>", "<pad>", "</s>", "<unk>", "<mask>") if t in ids])
    return built
