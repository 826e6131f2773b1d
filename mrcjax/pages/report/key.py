"""The key to the zones: a picture and their meanings, for each kind of model in a report."""

import dataclasses
from collections.abc import Sequence

from mrcjax.pages.report.analysed import Analysed
from mrcjax.pages.wording import zone_meanings


@dataclasses.dataclass(frozen=True)
class Key:
    #: A language model's two slots, in the order of its prompt. Empty for an encoder.
    slots: tuple[str, ...]
    meanings: dict[str, str]

    @property
    def title(self) -> str:
        return f"A language model's zones, {self.slots[0]} first" if self.slots else "The zones"


def keys(analysed: Sequence[Analysed]) -> list[Key]:
    used: dict[tuple[str, ...], dict[str, None]] = {}
    for each in analysed:
        zones = [part.zone.name for row in each.rows for part in row["parts"]]
        zones.append(str(each.group.header.labels.mask))
        used.setdefault(_slots(each), {}).update(dict.fromkeys(zones))
    found = [Key(slots, _meanings(list(zones), bool(slots))) for slots, zones in used.items()]
    return [key for key in found if key.meanings]


def _slots(analysed: Analysed) -> tuple[str, ...]:
    template = analysed.group.header.model.prompt
    if template is None:
        return ()
    return tuple(sorted(("passage", "question"), key=lambda slot: template.find(f"{{{slot}}}")))


def _meanings(zones: Sequence[str], causal: bool) -> dict[str, str]:
    meanings = {zone: meaning for zone, meaning in zone_meanings(causal).items() if zone in zones}
    if any("→" in zone for zone in zones):
        meanings["a→b"] = "the tokens of role or span a attending to those of b"
    return meanings
