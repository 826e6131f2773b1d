"""Which question words a question holds."""

import re
from collections.abc import Iterable

import pandas as pd

from mrcjax.errors import InputError
from mrcjax.values import MaybeBlank, checks_arguments

TYPES = ("what", "how", "who", "when", "which", "where", "why")

#: For each language, one pattern per type. Where two match at one place the earlier one wins,
#: so 什么时候 asks when, and not also what.
_WORDS = {
    "en": {name: name for name in TYPES},
    "de": {
        "what": "was|womit|woraus|worauf|wofür|wovon|worin|wodurch|worüber",
        "how": r"wie|wieviel\w*",
        "who": "wer|wen|wem|wessen",
        "when": "wann",
        "which": r"welch\w*",
        "where": "wo|woher|wohin",
        "why": "warum|weshalb|wieso|wozu",
    },
    "ar": {
        # Two of these words also mean "that" and "from", so they ask only in certain places.
        "what": "[بف]?ماذا|^ما|ف?ما ?(?:هو|هي|الذي|التي|اسم)|فما",
        "how": "كيف|ب?كم",
        "who": r"^ل?من(?! (?:[أا]ين|[أا]ية?|ماذا)\b)|ف?من (?:هو|هي|هم|الذي)",
        "when": "متى",
        "which": "[بل]?[أا][يى]ة?",
        "where": "[أا]ين",
        "why": "لماذا",
    },
    "zh": {
        # 称为什么 and its like are "is called what".
        "why": "(?<![称稱誉作成名评视列封改分译认选定])[为為](?:什[么麼]|何)|什[么麼]原因|因何",
        "when": "什[么麼](?:时候|時候|时间|时期|年代)|何[时時年]|哪一?[年天]|几月|多会",
        "where": "什[么麼](?:地方|位置|地区)|哪[里裡儿]|何[处處地]|在哪(?![\u4e00-\u9fff])",
        "who": "[谁誰]|什[么麼]人|何人",
        "how": "如何|怎[么麼样樣]|多[少大长久高远重宽深]|[几幾](?![乎何内])",
        "which": "哪",
        "what": "[什甚][么麼]|啥|何种|有何|是何",
    },
}
#: Optional in Arabic, and not letters to `re`.
_VOWEL_MARKS = re.compile("[\u064b-\u0652\u0640]")
_UNSPACED = ("zh",)
LANGUAGES = tuple(_WORDS)


@checks_arguments
def question_types(
    questions: Iterable[MaybeBlank], language: str = "en", *, substring: bool = False
) -> pd.DataFrame:
    """One row per question and a boolean column per type. A question may have several types.

    Question words count as whole words. With `substring` they count anywhere, as in the zone
    paper, where "show" asks how.

    >>> question_types(["Who ran the show?"]).loc[0, ["who", "how"]].tolist()
    [True, False]
    """
    if language not in _WORDS:
        raise InputError(
            f"No question words are known for the language {language!r}, only for "
            f"{', '.join(LANGUAGES)}. Slice by a field of the data instead."
        )
    words = _WORDS[language]
    texts = [_VOWEL_MARKS.sub("", question.lower().strip()) for question in questions]
    if substring:
        patterns = {name: re.compile(words[name]) for name in TYPES}
        found = [{name for name in TYPES if patterns[name].search(text)} for text in texts]
    else:
        either = "|".join(f"(?P<{name}>{pattern})" for name, pattern in words.items())
        pattern = re.compile(either if language in _UNSPACED else rf"\b(?:{either})\b")
        found = [{str(match.lastgroup) for match in pattern.finditer(text)} for text in texts]
    return pd.DataFrame({name: [name in each for each in found] for name in TYPES}, dtype=bool)
