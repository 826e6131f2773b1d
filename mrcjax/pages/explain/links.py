"""A window's tokens → words as they were written, and the attention between those words."""

import dataclasses
import itertools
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
    #: Its first character's place in its text.
    start: int

    @property
    def is_punctuation(self) -> bool:
        return not any(map(str.isalnum, self.text))


#: What a token decodes to that holds only some of a character's bytes.
UNDECODED = "\ufffd"
#: The texts whose words are linked, each with its tokens' role.
TEXTS = {"question": Role.QUESTION, "passage": Role.PASSAGE, "response": Role.RESPONSE}
#: For each zone of links, the text that attends and the text attended to.
DIRECTIONS = {
    "r2p": ("response", "passage"),
    "r2q": ("response", "question"),
    "q2p": ("question", "passage"),
    "p2q": ("passage", "question"),
}


def source_of(window: Window, role: Role) -> tuple[str, dict[int, tuple[int, int]]]:
    """The text of that role, and by each of its tokens the characters that it covers."""
    places = np.flatnonzero(has_role(window.roles, role)).tolist()
    if role == Role.RESPONSE:
        return _response(window, places)
    text = window.example.question.strip() if role == Role.QUESTION else window.example.passage
    return text, {place: tuple(window.offsets[place].tolist()) for place in places}


def _response(window: Window, places: list[int]) -> tuple[str, dict[int, tuple[int, int]]]:
    """Tokens that each hold a part of a character share the answer's text that they spell."""
    first = window.gold[0] if window.gold and window.example.answers else len(window)
    rest = " " * window.tokens[first % len(window)].startswith(" ")
    rest += "".join(window.example.answers[:1])
    is_broken = {at: at >= first and UNDECODED in window.tokens[at] for at in places}
    text, offsets = "", dict[int, tuple[int, int]]()
    for _, together in itertools.groupby(places, lambda at: is_broken[at] or str(at)):
        run = list(together)
        own = "".join(window.tokens[at] for at in run)
        if is_broken[run[0]]:
            following = window.tokens[run[-1] + 1 :][:1]
            own = rest[:1] + (rest[1:].partition(following[0])[0] if any(following) else rest[1:])
        rest = rest.removeprefix(own) if run[0] >= first else rest
        offsets |= dict.fromkeys(run, (len(text), len(text) + len(own)))
        text += own
    return text, offsets


def words_of(window: Window, role: Role) -> list[Word]:
    """The words of one of the `TEXTS`. Each of its tokens lies in exactly one."""
    (source, offsets), words = source_of(window, role), list[Word]()
    last_end = 0
    for token, (covered, end) in offsets.items():
        # Some tokenizers count the space before a word as part of it.
        start = end - len(source[covered:end].lstrip())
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


def directions_of(window: Window, causal: bool) -> list[str]:
    """Of a language model's two texts, only the later can attend to the other."""
    if not causal:
        return ["q2p", "p2q"]
    question, passage = (has_role(window.roles, TEXTS[each]).argmax() for each in DIRECTIONS["q2p"])
    return ["r2p", "r2q", "q2p" if passage < question else "p2q"]


def matrix_axes(zone: str) -> tuple[str, str]:
    """What runs down and what across. The passage is long, so it never runs down."""
    return DIRECTIONS["q2p" if zone == "p2q" else zone]


def link_table(
    window: Window, attention: Float[np.ndarray, "layer head row col"], causal: bool = False
) -> pd.DataFrame:
    """One row per direction, and word down and across its matrix, in that order."""
    words = {noun: words_of(window, role) for noun, role in TEXTS.items()}
    tables = []
    for zone in directions_of(window, causal):
        weights = word_attention(attention, *(words[noun] for noun in DIRECTIONS[zone]))
        if matrix_axes(zone) != DIRECTIONS[zone]:
            weights = weights.swapaxes(-1, -2)
        down, across = (_listed(words[noun], noun) for noun in matrix_axes(zone))
        pairs = pd.merge(down, across, how="cross")
        pairs["punctuation"] = pairs.pop("punctuation_x") | pairs.pop("punctuation_y")
        by_head = weights.reshape(-1, len(pairs))
        layer, head = np.divmod(by_head.argmax(0), attention.shape[1])
        figures = {"weight": by_head.max(0), "layer": layer, "head": head}
        tables.append(pairs.assign(zone=zone, **figures, mean_weight=by_head.mean(0)))
    table = pd.concat(tables, ignore_index=True)
    nouns = [noun for noun in TEXTS if words[noun]]
    first = ["zone", *(f"{noun}_word" for noun in nouns), "weight", "layer", "head", "mean_weight"]
    if causal:
        table = table.astype({f"{noun}_start": "Int64" for noun in nouns})
    return table[[*first, *table.columns.drop(first)]]


def _listed(words: Sequence[Word], noun: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            f"{noun}_word": [word.text for word in words],
            f"{noun}_start": [word.start for word in words],
            # The colon of "Answer:" is where the answer's first token is chosen.
            "punctuation": [word.is_punctuation and noun != "response" for word in words],
        }
    )
