"""A window's tokens → words as they were written, and the attention between those words."""

import dataclasses
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from mrcjax.prompts.windows import Role, Window, has_role

#: In these scripts no space tells where a word ends, so tokens are not joined.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


@dataclasses.dataclass(frozen=True)
class Word:
    text: str
    #: Its tokens' places in the window.
    tokens: range
    #: Its first character's place in the question or the passage.
    start: int

    @property
    def is_punctuation(self) -> bool:
        return not any(map(str.isalnum, self.text))


def source_of(window: Window, role: Role) -> str:
    """The text in which the offsets of that role's tokens count."""
    return window.example.question.strip() if role == Role.QUESTION else window.example.passage


def words_of(window: Window, role: Role) -> list[Word]:
    """The words of the question or the passage. Each of its tokens lies in exactly one."""
    source, words = source_of(window, role), list[Word]()
    last_end = 0
    for token in np.flatnonzero(has_role(window.roles, role)).tolist():
        start, end = window.offsets[token].tolist()
        # Some tokenizers count the space before a word as part of it.
        start = end - len(source[start:end].lstrip())
        first = token
        if words and start < end and _continues(source, words[-1], last_end, start):
            before = words.pop()
            first, start = before.tokens.start, before.start if before.text else start
        words.append(Word(source[start:end].strip(), range(first, token + 1), start))
        last_end = end
    return words


def _continues(source: str, word: Word, end: int, start: int) -> bool:
    """A word goes on after a bare space token, within one character's bytes, or between letters."""
    return not word.text or start < end or all(map(_is_letter, source[end - 1 : start + 1]))


def _is_letter(character: str) -> bool:
    is_spaced = not unicodedata.name(character, "").startswith(_UNSPACED)
    return is_spaced and unicodedata.category(character)[0] in "LMN"


def word_attention(
    attention: Float[np.ndarray, "layer head row col"], rows: Sequence[Word], cols: Sequence[Word]
) -> Float[np.ndarray, "layer head row_word col_word"]:
    """Summed over the tokens attended to, and averaged over those that attend.

    As in Clark, Khandelwal, Levy and Manning, "What does BERT look at?", 2019.
    """
    block = attention[..., : rows[-1].tokens.stop, : cols[-1].tokens.stop]
    top, left = rows[0].tokens.start, cols[0].tokens.start
    block = np.add.reduceat(block[..., top:, left:], [w.tokens.start - left for w in cols], -1)
    block = np.add.reduceat(block, [word.tokens.start - top for word in rows], -2)
    return block / np.array([len(word.tokens) for word in rows])[:, None]


def link_table(window: Window, attention: Float[np.ndarray, "layer head row col"]) -> pd.DataFrame:
    """One row per direction, question word and passage word, in that order."""
    question, passage = words_of(window, Role.QUESTION), words_of(window, Role.PASSAGE)
    directions = {
        "q2p": word_attention(attention, question, passage),
        "p2q": word_attention(attention, passage, question).swapaxes(-1, -2),
    }
    pairs = pd.merge(_listed(question, "question"), _listed(passage, "passage"), how="cross")
    pairs["punctuation"] = pairs.pop("punctuation_x") | pairs.pop("punctuation_y")
    tables = []
    for zone, weights in directions.items():
        by_head = weights.reshape(-1, len(pairs))
        layer, head = np.divmod(by_head.argmax(0), attention.shape[1])
        figures = {"weight": by_head.max(0), "layer": layer, "head": head}
        tables.append(pairs.assign(zone=zone, **figures, mean_weight=by_head.mean(0)))
    first = ["zone", "question_word", "passage_word", "weight", "layer", "head", "mean_weight"]
    table = pd.concat(tables, ignore_index=True)
    return table[[*first, *table.columns.drop(first)]]


def _listed(words: Sequence[Word], noun: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            f"{noun}_word": [word.text for word in words],
            f"{noun}_start": [word.start for word in words],
            "punctuation": [word.is_punctuation for word in words],
        }
    )
