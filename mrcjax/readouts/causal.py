"""What all readouts of a language model share: teacher-forced answers, and greedy decoding."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mrcjax.data.scoring import Scorer
from mrcjax.prompts.text_tokenizer import TextTokenizer
from mrcjax.prompts.windows import Role, Tokenizer, Window, round_up
from mrcjax.readouts.contests import Contest, Followed, standing_of
from mrcjax.readouts.readout import Readings, Readout, Roles
from mrcjax.runtime.padding import pad
from mrcjax.settings.sections import Decoding
from mrcjax.zones.masks import VERY_LOW, Mask

Ids = Int[np.ndarray, " token"]
#: In `Followed.sequences`, the prompt is 0 and the continuations count from 1.
GENERATED = -1
#: The screen's forced tokens are padded to a multiple of this, since each number is compiled.
_FORCED_STEP = 16


class Completions(NamedTuple):
    """What an engine finds behind a prompt under each condition. NaN and -1 fill up the rest."""

    #: Of each of the window's continuations, summed over its tokens.
    logprobs: Float[np.ndarray, "*window condition continuation"]
    #: The summed log-probability of the generated tokens.
    scores: Float[np.ndarray, "*window condition"]
    tokens: Int[np.ndarray, "*window condition token"]


@dataclasses.dataclass(frozen=True)
class CausalReadout(Readout):
    """The engines force a window's `continuations` behind its prompt, and generate `new_tokens`."""

    tokenizer: TextTokenizer

    @classmethod
    def of(cls, decoding: Decoding, scorer: Scorer, tokenizer: Tokenizer, most_rivals: int) -> Self:
        return cls(decoding, scorer, cast(TextTokenizer, tokenizer), most_rivals=most_rivals)

    @abc.abstractmethod
    def forced_texts(self, window: Window) -> list[str]:
        """Gives the answers to force: the target, and then up to `most_rivals` others."""

    @property
    def new_tokens(self) -> int:
        """The most tokens that are generated."""
        return self.decoding.max_answer_length if self.generates else 0

    @property
    def most_continuations(self) -> int:
        return 1 + self.most_rivals

    @property
    def fields(self) -> int:
        return 1 + self.most_continuations + self.new_tokens

    @property
    def rows(self) -> Role:
        return Role.RESPONSE

    def readings(self, found: Completions) -> Readings:
        parts = [found.scores[..., None], found.logprobs, found.tokens]
        return np.concatenate(parts, -1, dtype=np.float32)

    def completions(self, readings: Readings) -> Completions:
        """Takes apart the readings of an example's one window."""
        scores, logprobs, tokens = np.split(readings[0], [1, 1 + self.most_continuations], -1)
        return Completions(logprobs, scores[:, 0], tokens.astype(int))

    def target_logprobs(self, readings: Readings) -> Float[np.ndarray, " condition"]:
        return self.completions(readings).logprobs[:, 0]

    def ids_of(self, window: Window, text: str) -> Ids:
        """Gives the tokens that an answer has behind the window's prompt."""
        if not text:
            return np.zeros(0, np.int32)
        return self.tokenizer.continuation(window.ending.text, window.ending.gap + text)

    def prepared(self, window: Window) -> Window:
        """Adds room for any answer behind the prompt."""
        forced = [self.ids_of(window, each) for each in self.forced_texts(window)]
        room = max([self.new_tokens, *map(len, forced + self.candidates(window))])
        return with_continuations(_with_room(window, room), forced)

    def prepared_like(self, window: Window, like: Window) -> Window:
        return with_continuations(_with_room(window, like.room), like.continuations)

    def shown(self, window: Window) -> Window:
        end = window.gold[1] + 1 if window.gold else window.prompt_length
        arrays = {name: getattr(window, name)[:end] for name in ("ids", "roles", "offsets")}
        names = self.tokenizer.spelled(window.ids[:end])
        return dataclasses.replace(window, tokens=names, room=0, **arrays)

    def inputs(self, window: Window, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Gives the prompt with each continuation; and where it ends, and then where they do."""
        prompt = window.ids[: window.prompt_length]
        lacking = self.most_continuations - len(window.continuations)
        sequences = [np.concatenate([prompt, each]) for each in window.continuations]
        sequences += [prompt] * lacking
        ends = np.array([len(prompt), *map(len, sequences)], np.int32)
        return pad(sequences, (len(sequences), length)), ends

    def decode(
        self, network: Any, ids: Array, roles: Roles, mask: Mask, target: Array
    ) -> Float[Array, " field"]:
        """Takes a whole forward pass for each continuation, and one for each new token."""
        start, place = target[0], jnp.arange(len(roles))
        has_text, ends = map(jnp.asarray, self.tokenizer.line_ends)

        def logprobs(ids: Array, rows: Array) -> Float[Array, "*row id"]:
            states = network.states(ids, *network.masks(roles, mask.hidden, mask.rules))[0]
            return jax.nn.log_softmax(network.head(states[rows]))

        def force(ids: Array, stop: Array) -> Array:
            by_token = logprobs(ids, place - 1)[place, ids]
            total = jnp.where((start <= place) & (place < stop), by_token, 0).sum()
            return jnp.where(stop > start, total, jnp.nan)

        def generate(state: Any) -> Any:
            ids, count, score, had_text, _ = state
            chances = logprobs(ids, start + count - 1)
            token = chances.argmax()
            is_last = ends[had_text.astype(int), token] | (count + 1 == self.new_tokens)
            ids = ids.at[start + count].set(token)
            return ids, count + 1, score + chances[token], had_text | has_text[token], is_last

        forced = jax.vmap(force)(ids, target[1:])
        if not self.new_tokens:
            return jnp.concatenate([jnp.zeros(1), forced])
        nothing = ids[0], 0, jnp.zeros(()), jnp.array(False), start == 0
        ids, count, score, *_ = jax.lax.while_loop(lambda state: ~state[-1], generate, nothing)
        steps = jnp.arange(self.new_tokens)
        tokens = jnp.where(steps < count, ids[start + steps], -1)
        return jnp.concatenate([score[None], forced, tokens])

    def followed(
        self, window: Window, reading: Float[np.ndarray, " field"] | None, first_row: int
    ) -> Followed:
        """Lays all the answers behind the one prompt, each less its last token.

        The target has a line for each of their tokens: the row that chooses it, its id and its
        sequence.
        """
        answers = dict(enumerate(window.continuations, 1))
        if self.generates and reading is not None:
            (generated,) = self.completions(reading[None, None]).tokens
            answers[GENERATED] = generated[generated >= 0]
        start = window.prompt_length
        ids, positions = window.ids[first_row:start].tolist(), list(range(first_row, start))
        sequences = [0] * len(ids)
        forced: list[tuple[int, int, int]] = []
        for sequence, tokens in answers.items():
            read = tokens[:-1].tolist()
            rows = [start - first_row - 1, *range(len(ids), len(ids) + len(read))]
            forced += [(row, token, sequence) for row, token in zip(rows, tokens, strict=False)]
            ids += read
            positions += range(start, start + len(read))
            sequences += [sequence] * len(read)
        forced += [(0, 0, 0)] * (round_up(len(forced), _FORCED_STEP) - len(forced))
        roles = np.full(len(ids), Role.RESPONSE.value, np.uint32)
        roles[: start - first_row] = window.roles[first_row:start]
        return Followed(
            ids=np.array(ids, np.int32),
            roles=roles,
            positions=np.array(positions, np.int32),
            sequences=np.array(sequences, np.int32),
            target=np.array(forced, np.int32),
        )

    def evidence(
        self, head: Any, x: Float[Array, "token width"], target: Array
    ) -> Float[Array, "forced 2"]:
        """Gives each forced token's log-odds, and its lead over the best other token."""
        logits = head(x[target[:, 0]])
        is_own = target[:, 1:2] == jnp.arange(logits.shape[1])
        own, others = jnp.where(is_own, logits, 0).sum(-1), jnp.where(is_own, VERY_LOW, logits)
        return own[:, None] - jnp.stack([jax.nn.logsumexp(others, -1), others.max(-1)], -1)

    def contenders(self, evidence: Array, tokens: Followed) -> Any:
        return evidence, tokens.target

    def contest(self, window: Window, contenders: Any) -> Contest:
        """Gives the gold answer's standing alone. A subclass that generates adds its margin."""
        evidence, target = contenders
        members = [target[:, 2] == 1 + at for at in range(self.most_continuations)]
        standing = standing_of([evidence[each, 0] for each in members])
        slopes = np.zeros((self.margin_kinds + 1, *evidence.shape), np.float32)
        for each, own in zip(members, standing.slopes, strict=True):
            slopes[-1, each, 0] = own
        return Contest(np.zeros(0), np.zeros(0), standing, slopes)


def _with_room(window: Window, room: int) -> Window:
    return dataclasses.replace(
        window,
        tokens=window.tokens + [""] * room,
        ids=np.pad(window.ids, (0, room)),
        roles=np.pad(window.roles, (0, room), constant_values=Role.RESPONSE.value),
        offsets=np.pad(window.offsets, [(0, room), (0, 0)]),
        room=room,
    )


def with_continuations(window: Window, continuations: Sequence[Ids]) -> Window:
    """Gives a prepared window those answers. The first of them lies in its room."""
    start, first = window.prompt_length, continuations[0]
    return dataclasses.replace(
        window,
        ids=np.concatenate([window.ids[:start], pad(first, window.room)]),
        gold=(start, start + len(first) - 1) if len(first) else None,
        continuations=tuple(continuations),
    )
