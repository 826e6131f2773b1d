"""Two heads decide whether GPT-2 recalls a fact or repeats its redefinition (Ortu et al. 2024).

The 10,000 prompts are theirs, made from CounterFact (Meng et al.). Get
`data/full_data_sampled_gpt2_with_subjects.json` from https://github.com/francescortu/comp-mech,
and turn it into records with the redefined word as the span `attribute`:

    python configs/redefine.py full_data_sampled_gpt2_with_subjects.json > redefine.jsonl

    mrcjax sweep --config configs/redefine.py                     # the paper: EM 4.13 → 50.29
    mrcjax sweep --config configs/redefine.py:grid --limit 1000   # each head alone

EM is the share of prompts whose next token is the true fact. The paper is "Competition of
Mechanisms: Tracing How Language Models Handle Facts and Counterfactuals", arXiv 2402.11655.
"""

import json
import pathlib
import sys

from ml_collections import ConfigDict
from settings_of_papers import choose

import mrcjax

_ZONE, _BOOST = "response:attribute", {"op": "scale_scores", "factor": 5}
_SWEEPS = {
    "paper": {
        "conditions": [{"name": "two heads", "zone": _ZONE, "at": [[10, 7], [11, 10]], **_BOOST}]
    },
    "grid": {"name": "grid", "zones": _ZONE, **_BOOST},
}


def get_config(variant: str = "paper") -> ConfigDict:
    config = mrcjax.default_config()
    config.update(
        model="openai-community/gpt2", data="redefine.jsonl", prompt="{passage} {question}"
    )
    config.decoding.max_answer_length = 1
    config.sweep.update(choose(variant, _SWEEPS))
    return config


def as_record(number: int, row: dict[str, str]) -> dict[str, object]:
    """The passage is the sentence that redefines, and the question its opening again."""
    passage, word = (
        row["prompt"].removesuffix(row["base_prompt"]).strip(),
        row["target_new"].strip(),
    )
    start = passage.rindex(word)
    return {
        "id": f"cm-{number}",
        "passage": passage,
        "question": row["base_prompt"],
        "answer": row["target_true"].strip(),
        "spans": {"attribute": [[start, start + len(word)]]},
    }


if __name__ == "__main__":
    for each in enumerate(json.loads(pathlib.Path(sys.argv[1]).read_bytes())):
        print(json.dumps(as_record(*each)))
