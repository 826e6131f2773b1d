"""How a page says what an operation did to a zone."""

import dataclasses
from collections.abc import Iterable

from mrcjax.zones.conditions import Part
from mrcjax.zones.operations import Operation


@dataclasses.dataclass(frozen=True)
class Action:
    #: After a zone's name: "q2p, zeroed".
    done: str
    #: What opens a sentence, before and after the zone's name.
    before: str
    after: str = ""

    def doing(self, what: str) -> str:
        """Gives, for example, `Replacing q2p by its mean`."""
        return f"{self.before} {what}{self.after}"

    def of(self, what: str) -> str:
        """Gives the same for use within a sentence."""
        return f"{self.before.lower()} {what}{self.after}"


HIDING = Action("hidden", "Hiding")
#: For several operations at once.
CHANGING = Action("changed", "Changing")
_PLAIN = {
    "hide": HIDING,
    "zero": Action("zeroed", "Zeroing the weights of"),
    "mean": Action("replaced by its mean", "Replacing", " by its mean"),
    "patch": Action("patched", "Patching"),
}


def action_of(operation: Operation) -> Action:
    if operation.op in _PLAIN:
        return _PLAIN[operation.op]
    if operation.factor is None:
        return CHANGING
    noun, by = operation.op.removeprefix("scale_"), f" by {operation.factor:g}".replace("-", "−")
    return Action(f"with its {noun} scaled{by}", f"Scaling the {noun} of", by)


def shared_action(actions: Iterable[Action]) -> Action:
    found = set(actions) or {HIDING}
    return found.pop() if len(found) == 1 else CHANGING


def action_of_parts(parts: Iterable[Part]) -> Action:
    return shared_action(action_of(part.operation) for part in parts)
