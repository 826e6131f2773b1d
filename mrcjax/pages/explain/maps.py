"""A window's attention maps: the zones in them, and their compact form for the page."""

import base64
import zlib
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from mrcjax.pages.explain.links import TEXTS, directions_of, source_of, words_of
from mrcjax.prompts.windows import Role, Window, has_role
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.zones import FOUR_ZONES, ZONES, Zone

#: The page stores a weight's square root in the finest of these steps that fit `_MAP_BYTES`.
_STEPS = (255, 180, 128, 90, 64, 45, 32)
_MAP_BYTES = 8_000_000

#: By a zone's name, the tokens that are its rows and those that are its columns.
Sides = dict[str, Bool[np.ndarray, "2 token"]]


def zone_sides(window: Window, anatomy: Anatomy) -> Sides:
    """An encoder's zones cover its map. A language model's leave out most of the template."""
    if anatomy.causal:
        names = ["q2", "p2", *sorted(directions_of(window, causal=True)), "sink"]
    else:
        names = [name for name in (*FOUR_ZONES, "special") if name in anatomy.zones]
    return {name: _sides(window, ZONES[name]) for name in names}


def _sides(window: Window, zone: Zone) -> Bool[np.ndarray, "2 token"]:
    rows = has_role(window.roles, zone.rows) & ~has_role(window.roles, zone.unless)
    return np.stack([rows, has_role(window.roles, zone.cols)])


def share_table(
    sides: Sides, attention: Float[np.ndarray, "layer head row col"], with_rest: bool
) -> pd.DataFrame:
    """One row per layer and head. `with_rest` adds what lies in no zone, as `other`."""
    cells = {name: np.outer(*each) for name, each in sides.items()}
    covered = np.any(list(cells.values()), axis=0)
    cells |= {"other": ~covered} if with_rest else {}
    maps = attention.reshape(-1, covered.size)
    sums = pd.DataFrame(
        {name: maps @ np.float32(e.ravel()) for name, e in cells.items()}, dtype=float
    )
    whole = maps.sum(-1, float) if with_rest else sums.sum(axis=1)
    layer, head = np.divmod(np.arange(len(maps)), attention.shape[1])
    shares = sums.div(np.where(whole > 0, whole, 1), axis=0)
    return pd.concat([pd.DataFrame({"layer": layer, "head": head}), shares], axis=1)


def token_data(window: Window, sides: Sides) -> list[dict[str, Any]]:
    """Each token's text as written, and the word that it is part of, by its first token.

    Its `sides` have a bit for each zone of which it is a row, and for each of which a column.
    """
    bits = sum(each.astype(int) << place for place, each in enumerate(sides.values()))
    tokens: list[dict[str, Any]] = [
        {"text": _visible(name), "word": _visible(name), "first": at}
        | {"role": int(role), "sides": np.asarray(bits)[:, at].tolist()}
        for at, (name, role) in enumerate(zip(window.tokens, window.roles, strict=True))
    ]
    # A slot's last token may open the response too. It stays a part of the slot's word.
    for role in reversed(TEXTS.values()):
        source, offsets = source_of(window, role)
        for word in words_of(window, role):
            for at in word.tokens:
                text = _visible(source[slice(*offsets[at])])
                tokens[at] |= {"text": text, "word": word.text or text, "first": word.tokens.start}
    for at in answer_tokens(window):
        tokens[at]["answer"] = True
    return tokens


def answer_tokens(window: Window) -> set[int]:
    """Where the answer stands in the passage, and where a language model wrote it."""
    written = range(window.gold[0], window.gold[1] + 1) if window.gold else ()
    return {*np.flatnonzero(has_role(window.roles, Role.ANSWER)).tolist(), *written}


def _visible(text: str) -> str:
    return text.strip() or ("↵" if "\n" in text else "␣")


def packed_maps(attention: Float[np.ndarray, "layer head row col"]) -> dict[str, Any]:
    maps = attention.reshape(-1, *attention.shape[2:])
    steps = _finest_steps(maps)
    packed = [base64.b64encode(_packed(each, steps)).decode() for each in maps]
    return {"steps": steps, "maps": packed}


def _finest_steps(maps: Float[np.ndarray, "map row col"]) -> int:
    if maps.size <= _MAP_BYTES:
        return _STEPS[0]
    # An odd stride meets every head index in turn.
    sample = maps[:: len(maps) // 20 | 1]
    for steps in _STEPS:
        if np.mean([len(_packed(each, steps)) for each in sample]) * len(maps) <= _MAP_BYTES:
            break
    return steps


def _packed(weights: Float[np.ndarray, "row col"], steps: int) -> bytes:
    """One head on its own, so that the page unpacks only what it draws."""
    codes = np.rint(np.sqrt(weights) * steps).astype(np.uint8)
    # Noise has no repeats to find, and the search for them would take most of the time.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(codes.tobytes()) + packer.flush()
