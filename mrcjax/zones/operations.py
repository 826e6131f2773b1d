"""What a condition does to a zone's cells, as data. `effects` has the arithmetic of each."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from numpy.typing import ArrayLike

from mrcjax.errors import InputError, check_choice
from mrcjax.prompts.windows import Window
from mrcjax.settings.values import Bound, checked

#: A window → booleans that broadcast to `[layers, heads, L, L]`. True hides.
MaskFunction = Callable[[Window], ArrayLike]
_RANK = Annotated[int, Bound("a whole number from 1 up", lambda rank: 1 <= rank < 2**31)]
_FACTOR = Annotated[float, Bound("a number within ±1e6", lambda factor: abs(factor) <= 1e6)]


@dataclasses.dataclass(frozen=True)
class Operation:
    #: Its name under `op`, in a conditions file and in the results.
    op: ClassVar[str] = "hide"
    #: Its name in `effects.EFFECTS`. Without one, cells are simply hidden.
    effect: ClassVar[str | None] = None
    #: The key of its value in a conditions file, and its words in a condition's name.
    key: ClassVar[str | None] = None
    words: ClassVar[str] = ""
    value: Any = None

    @property
    def name(self) -> str:
        return self.words.format(self.value).removesuffix(".0")

    @property
    def factor(self) -> float | None:
        return self.value if self.key == "factor" else None

    @property
    def is_idle(self) -> bool:
        """Whether it leaves every cell as it is."""
        return self.factor == 1

    @property
    def numbers(self) -> tuple[float, ...]:
        """The effect's arguments. They are data, so other numbers need no other program."""
        return () if self.factor is None else (self.factor,)

    def numbers_for(self, window: Window) -> ArrayLike | None:
        """Gives one example's own arguments, which broadcast to `[layer, head, number]`."""
        return None

    def is_idle_in(self, window: Window) -> bool:
        """Whether that example's own arguments leave every cell as it is."""
        return False

    @property
    def brings_data(self) -> bool:
        """Whether its arguments differ between examples."""
        return type(self).numbers_for is not Operation.numbers_for

    @property
    def size(self) -> int:
        """An argument that the effect needs when it is compiled."""
        return 0

    @property
    def least_cells(self) -> int:
        """A head whose zone has fewer cells is left as it is."""
        return 1

    def to_json(self) -> dict[str, Any]:
        named = {} if self.op == "hide" else {"op": self.op}
        return named | ({self.key: self.value} if self.key else {})


class Hide(Operation):
    """Removes the cells before the softmax."""


class HideUnit(Operation):
    """Hides those of the cells whose column lies in the window's unit number `value`."""

    effect, words = "hide_columns", "unit {}"

    @property
    def numbers(self) -> tuple[float, ...]:
        return 0, 0

    def numbers_for(self, window: Window) -> Any:
        if window.units is None or self.value >= len(window.units):
            return self.numbers
        return window.units[self.value]

    def is_idle_in(self, window: Window) -> bool:
        first, stop = self.numbers_for(window)
        return bool(first >= stop)


class Level(Operation):
    """Gives all the cells one score."""

    effect = "level"


class Zero(Operation):
    """Sets the cells' weights to 0, after the softmax."""

    op, effect, words = "zero", "scale_weights", "zero"

    @property
    def numbers(self) -> tuple[float, ...]:
        return (0,)


class Mean(Operation):
    """Replaces the cells' part of the head's output by its mean over reference examples."""

    op, effect, words = "mean", "mean", "mean"


class Patch(Operation):
    """Replaces the cells' part of the head's output by what it is in the counterfactual."""

    op, effect, words = "patch", "patch", "patch"


class ScaleWeights(Operation):
    op, effect, key, words = "scale_weights", "scale_weights", "factor", "scale_weights {}"


class ScaleScores(Operation):
    op, effect, key, words = "scale_scores", "scale_scores", "factor", "scale_scores {}"


class Rank(Operation):
    """Hides the zone's cells from rank `least_cells` to rank `value`, the highest score being 1."""

    effect = "rank"

    @property
    def numbers(self) -> tuple[float, ...]:
        return self.least_cells, self.value

    @property
    def size(self) -> int:
        """How many scores are ranked. Rounded up, so that neighbouring ranks share a program."""
        return max(16, 1 << (self.value - 1).bit_length())


class TopK(Rank):
    key, words = "top_k", "top {}"


class Kth(Rank):
    key, words = "kth", "kth {}"

    @property
    def least_cells(self) -> int:
        return self.value


@dataclasses.dataclass(frozen=True)
class Function(Operation):
    """Acts on the cells that a user's function picks. A run folder keeps only its name.

    `value` is the operation on those cells, where that is not hiding.
    """

    mask: MaskFunction | None = dataclasses.field(default=None, compare=False)

    @property
    def acting(self) -> Operation:
        return self.value or HIDE

    @property
    def op(self) -> str:  # type: ignore[override]
        return self.acting.op

    @property
    def name(self) -> str:
        return self.acting.name

    @property
    def factor(self) -> float | None:
        return self.acting.factor

    def to_json(self) -> dict[str, Any]:
        return self.acting.to_json()


HIDE = Hide()
#: By their name under `op`.
OPERATIONS = {kind.op: kind for kind in (Hide, Zero, Mean, Patch, ScaleWeights, ScaleScores)}
#: Those that can act on a feed-forward block's output too.
MLP_EFFECTS = ("scale_weights", "mean", "patch")
#: By their key in a conditions file, with the type of that key's value.
RANKS: dict[str, tuple[type[Operation], Any]] = {"top_k": (TopK, _RANK), "kth": (Kth, _RANK)}


def parse_operation(op: Any, factor: Any) -> Operation:
    op = checked(str | None, op, "op") or "hide"
    check_choice("op", op, OPERATIONS)
    kind = OPERATIONS[op]
    if kind.key and factor is None:
        raise InputError(f"The op {op} needs a factor, such as 2 or 0.5.")
    if factor is not None and not kind.key:
        raise InputError(f"A factor is for scale_weights and scale_scores, not for {op}.")
    return kind(None if factor is None else float(checked(_FACTOR, factor, "factor")))
