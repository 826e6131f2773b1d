"""Which language a dataset is in, as far as the metric cares."""

import collections
import functools
import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence

import langcodes

from mrcjax.errors import InputError

_log = logging.getLogger(__name__)
#: Languages whose F1 counts characters, and the metric of each.
_BY_CHARACTER = {
    "zh": "cmrc",
    "ko": "korquad",
    **dict.fromkeys(("bo", "ja", "km", "lo", "my", "th", "yue"), "characters"),
}
_SCRIPTS = {
    "ARABIC": "ar",
    "CJK": "zh",
    "CYRILLIC": "ru",
    "DEVANAGARI": "hi",
    "GREEK": "el",
    "HANGUL": "ko",
    "HEBREW": "he",
    "HIRAGANA": "ja",
    "KATAKANA": "ja",
    "KHMER": "km",
    "LAO": "lo",
    "LATIN": "en",
    "MYANMAR": "my",
    "THAI": "th",
}
_NAMES = {
    "arabic": "ar",
    "chinese": "zh",
    "english": "en",
    "german": "de",
    "hindi": "hi",
    "japanese": "ja",
    "korean": "ko",
    "spanish": "es",
    "thai": "th",
    "vietnamese": "vi",
}
_SCRIPT_NAMES = {code: script.title() for script, code in _SCRIPTS.items()}
_SCRIPT_NAMES |= {"zh": "Chinese", "ja": "Japanese", "ko": "Korean", "und": "other"}


def usual_metric(language: str) -> str:
    return _BY_CHARACTER.get(language, "squad" if language == "en" else "mlqa")


def language_of(passages: Sequence[str], given: str | None) -> str:
    """The given language, or else the passages'. Warns where its metric does not suit them all."""
    spread = passages[:: len(passages) // 1000 + 1]
    guessed = guess_language(passage[:500] for passage in spread)
    language = given or guessed
    scripts: collections.Counter[str] = collections.Counter()
    for passage, count in collections.Counter(passages).items():
        scripts[_script_of(passage, guessed)] += count
    metric = usual_metric(language)
    if len(scripts) > 1:
        _log.warning(
            "The questions mix scripts: %s. All count as language %s (metric %s), which "
            "can make F1 wrong for the others. Give each language a file of its own.",
            ", ".join(f"{count} {_SCRIPT_NAMES[each]}" for each, count in scripts.most_common()),
            language,
            metric,
        )
    elif guessed in _BY_CHARACTER and language not in _BY_CHARACTER:
        _log.warning(
            "The passages look %s, but language %s counts F1 by words. Was --language %s meant?",
            _SCRIPT_NAMES[guessed],
            language,
            guessed,
        )
    return language


def _script_of(passage: str, usual: str) -> str:
    """Named by its usual language. Quoting another script, even at length, makes no mix."""
    if usual == "en" and passage.isascii():
        return usual
    # The first words settle most passages, and are quicker to count.
    for text in (passage[:60], passage):
        counts = _letters(text)
        if counts.total() and 5 * counts[usual] >= counts.total():
            return usual
    return counts.most_common(1)[0][0] if counts.total() else usual


def guess_language(texts: Iterable[str]) -> str:
    """The usual language of the texts' script. Latin script is taken for English."""
    counts = _letters("".join(texts))
    return counts.most_common(1)[0][0] if counts.total() else "en"


def _letters(text: str) -> collections.Counter[str]:
    """How much of a text is in each language's script."""
    counts: collections.Counter[str] = collections.Counter()
    for letter, count in collections.Counter(text).items():
        if letter.isalpha():
            counts[_language_of_letter(letter)] += count
    # Japanese is partly written in Chinese characters, and one of those is worth a Latin word.
    if counts["ja"] * 5 > counts["zh"]:
        counts["ja"] += counts.pop("zh", 0)
    for language in ("zh", "ja"):
        counts[language] *= 3
    return counts


@functools.cache
def _language_of_letter(letter: str) -> str:
    return _SCRIPTS.get(unicodedata.name(letter, "UNKNOWN").split()[0], "und")


def language_code(text: str) -> str:
    """`zh` for `zh`, `zh-CN`, `zho` or `Chinese`."""
    code = re.split("[-_]", text.strip().lower())[0]
    code = _NAMES.get(code, code)
    if not re.fullmatch("[a-z]{2,3}", code) or not langcodes.tag_is_valid(code):
        raise InputError(f"Unknown language {text!r}. Give an ISO code such as en, zh, ko or de.")
    short = langcodes.Language.get(code).prefer_macrolanguage().language or code
    # Where no rules depend on it, a code stays as the run folders of its data have it.
    return short if short in _BY_CHARACTER or short in _NAMES.values() else code
