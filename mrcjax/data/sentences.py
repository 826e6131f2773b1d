"""Where sentences end, by punctuation and a list of abbreviations."""

import bisect
import functools
import itertools
import re

_CLOSERS = "\"'”’»)\\]」』）》"
_BREAK = re.compile(
    rf"""(?<![.!?…]) (?P<mark> [.!?…]++ ) [{_CLOSERS}]*+ (?: \[[^][\n]{{1,20}}\] )*+ (?=\s)
       | [。！？؟۔।॥።။។]++ [{_CLOSERS}]*+
       | (?<=[\u4e00-\u9fff]) [!?]++ [{_CLOSERS}]*+
       | \n [^\S\n]*+ \n
       # Thai and Lao have no full stop. A space between their letters ends a clause.
       | (?<=[\u0e01-\u0eff]) [ ] (?=[\u0e01-\u0e45\u0e81-\u0ec4])""",
    re.VERBOSE,
)
_LAST_WORD = re.compile(r"[^\s(\[\"“‘«–—/-]*\Z")
_NEXT_WORD = re.compile(r"\s*[(\"“‘«„¿¡]*(\w*\.?)")
_LONGEST_ABBREVIATION = 20
#: `J`, `U.S` and `Ph.D`, each without its last full stop. Hindi spells its initials out, and its
#: other short words before a full stop are mostly "is" and "was".
_INITIALS = re.compile(
    r"(?:[^\W\d]{1,2}\.)*[^\W\d]|(?!है|थ|गय)(?:[\u0900-\u097f]{1,3}\.)*[\u0900-\u097f]{1,3}"
)
#: These never end a sentence.
_TITLES = re.compile(r"Mrs?|Ms|Dr|Prof|Rev|Hon|Sra|Mme|[Cc]f|vs?|e\.g|i\.e|viz|vgl|bzw|sog|ca")
#: These end one only before a word that often opens a sentence.
_ABBREVIATIONS = re.compile(
    "St|Mt|Ft|Jr|Sr|Gen|Col|Lt|Capt|Maj|Sgt|Adm|Gov|Sen|Rep|Pres|Fr|Inc|Ltd|Co|Corp|Bros|Ave|Dept"
    "|Jan|Feb|Mar|Apr|Aug|Sept?|Oct|Nov|Dec|Nos?|Nr|[Vv]ol|[Ff]ig|pp|Op|al|etc|approx|fl|lit"
    "|Chr|Jh|Mio|Mrd|usw|geb|EE|UU"
)
_OPENERS = re.compile(
    "The|This|That|These|Those|There|They|Their|It|Its|He|His|She|Her|We|An?|In|On|At|As|By|For"
    "|After|Before|During|When|While|Since|However|But|Although|Some|Many|Most|Other"
    "|Der|Die|Das|Er|Sie|Es|Im|El|La"
)


def sentences(text: str, language: str) -> list[tuple[int, int]]:
    """Returns ranges that cover the text, each with the white space before its sentence."""
    return list(itertools.pairwise([0, *_breaks(text, language), len(text)]))


def sentences_around(text: str, span: tuple[int, int], language: str) -> tuple[int, int]:
    """Returns the range of all the sentences that `span` reaches into."""
    breaks = _breaks(text, language)
    first, last = bisect.bisect_right(breaks, span[0]), bisect.bisect_left(breaks, span[1])
    start = breaks[first - 1] if first else 0
    found = text[start : breaks[last] if last < len(breaks) else len(text)]
    return start + len(found) - len(found.lstrip()), start + len(found.rstrip())


# A passage's questions mostly follow each other.
@functools.lru_cache(maxsize=64)
def _breaks(text: str, language: str) -> list[int]:
    has_capitals = not text.islower()
    return [
        match.end()
        for match in _BREAK.finditer(text)
        if not match["mark"] or _ends_sentence(match, language, has_capitals)
    ]


def _ends_sentence(match: re.Match[str], language: str, has_capitals: bool) -> bool:
    text, at = match.string, match.start()
    before = _LAST_WORD.findall(text, max(at - _LONGEST_ABBREVIATION, 0), at)[0]
    after = next(_NEXT_WORD.finditer(text, match.end()))[1]
    if has_capitals and after[:1].islower():
        return False
    if match["mark"] != ".":
        return True
    if _TITLES.fullmatch(before):
        return False
    return not _is_abbreviation(before, language) or bool(_OPENERS.fullmatch(after))


def _is_abbreviation(word: str, language: str) -> bool:
    is_ordinal = language == "de" and bool(re.fullmatch(r"\d{1,2}|[IVX]+", word))
    return is_ordinal or any(each.fullmatch(word) for each in (_ABBREVIATIONS, _INITIALS))
