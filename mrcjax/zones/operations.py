"""What a condition does to a zone's cells, as data. `effects` has the arithmetic of each."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from numpy.typing import ArrayLike

from mrcjax.prompts.windows import Window
from mrcjax.values import Bound

#: A window → booleans that broadcast to `[layers, heads, L, L]`. True hides.
MaskFunction = Callable[[Window], ArrayLike]
_RANK = Annotated[int, Bound("a whole number from 1 up", lambda rank: 1 <= rank < 2**31)]


@dataclasses.dataclass(frozen=True)
class Operation:
    #: Its name in `effects.EFFECTS`. Without one, cells are simply hidden.
    effect: ClassVar[str | None] = None
    #: Its key in a conditions file, and its words in a condition's name.
    key: ClassVar[str | None] = None
    words: ClassVar[str] = ""
    #: What stands behind that key.
    value: Any = None

    @property
    def name(self) -> str:
        return self.words.format(self.value)

    @property
    def numbers(self) -> tuple[float, ...]:
        """The effect's arguments. They are data, so other numbers need no other program."""
        return ()

    @property
    def size(self) -> int:
        """An argument that the effect needs when it is compiled."""
        return 0

    @property
    def least_cells(self) -> int:
        """A head whose zone has fewer cells is left as it is."""
        return 1


class Hide(Operation):
    """Removes the cells before the softmax."""


class Level(Operation):
    """Gives all the cells one score."""

    effect = "level"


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
    """Hides the cells that a user's function picks. A run folder keeps only its name."""

    mask: MaskFunction | None = dataclasses.field(default=None, compare=False)


HIDE = Hide()
#: Those that a key of a conditions file asks for, with the type of that key's value.
OPERATIONS: dict[str, tuple[type[Operation], Any]] = {
    "top_k": (TopK, _RANK),
    "kth": (Kth, _RANK),
}
