"""The heads by which GPT-2 names the indirect object (Wang et al. 2022), and what each reads.

`ioi.jsonl` has a record for each prompt, such as those of https://github.com/technion-cs-nlp/PEAP:

    {"passage": "When Adam and Eve got a bone, Eve gave it", "question": "to",
     "answer": "Adam", "choices": ["Adam", "Eve"],
     "spans": {"io": [[5, 9]], "s1": [[14, 17]], "s2": [[30, 33]]},
     "counterfactual": {"passage": "When Paul and Mary got a bone, Kim gave it"}}

    mrcjax sweep --config configs/ioi.py --limit 100            # each head, patched whole
    mrcjax sweep --config configs/ioi.py:grid --limit 100       # each head, name by name
    mrcjax sweep --config configs/ioi.py:classes --limit 100    # the paper's classes, each together

The paper is "Interpretability in the Wild", arXiv 2211.00593.
"""

from ml_collections import ConfigDict
from settings_of_papers import choose

import mrcjax

#: The paper's classes of heads, each head as its layer and its number.
CIRCUIT = {
    "name movers": [(9, 9), (9, 6), (10, 0)],
    "backups": [(9, 0), (9, 7), (10, 1), (10, 2), (10, 6), (10, 10), (11, 2), (11, 9)],
    "negative name movers": [(10, 7), (11, 10)],
    "subject inhibition": [(7, 3), (7, 9), (8, 6), (8, 10)],
    "induction": [(5, 5), (6, 9), (5, 8), (5, 9)],
    "duplicate token": [(0, 1), (3, 0), (0, 10)],
    "previous token": [(2, 2), (4, 11)],
}
_ZONES = ("head", "response:io", "response:s1", "response:s2", "s2:s1", "s2:passage", "all:s1")
_SWEEPS = {
    "heads": {"name": "each_head", "op": "patch"},
    "grid": {"name": "grid", "op": "patch", "zones": "response:io,response:s1,response:s2,s2:s1"},
    "classes": {
        "conditions": [
            {"name": f"{name}, {zone}", "zone": zone, "at": heads, "op": "patch"}
            for name, heads in CIRCUIT.items()
            for zone in _ZONES
        ]
    },
}


def get_config(variant: str = "heads") -> ConfigDict:
    config = mrcjax.default_config()
    config.update(model="openai-community/gpt2", data="ioi.jsonl", prompt="{passage} {question}")
    config.sweep.update(choose(variant, _SWEEPS))
    return config
