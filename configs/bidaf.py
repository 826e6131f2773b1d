"""BiDAF (Seo et al. 2017). For the paper's figures, add `--vectors glove.6B.100d.txt`.

mrcjax train --config configs/bidaf.py                       # the paper: EM 67.7, F1 77.3
mrcjax study --config configs/bidaf.py:ablations             # its table of ablations
mrcjax train --config configs/bidaf.py:cloze --data FOLDER   # the paper: 76.3 on CNN
mrcjax train --config configs/bidaf.py:laptop                # smaller; see docs/results.md
"""

from ml_collections import ConfigDict
from settings_of_papers import SQUAD, bidaf_recipe, choose


def _squad(config: ConfigDict) -> None:
    config.update(data=SQUAD["train"], eval_data=SQUAD["eval"])


def _ablations(config: ConfigDict) -> None:
    config.study.models = [
        {"name": "bidaf", "paper": "bidaf-squad", "sweeps": "zones"},
        {"name": "bidaf", "paper": "bidaf-squad", "masks": ["p2q", "q2p"]},
        {
            "name": "bidaf",
            "label": "bidaf-no-characters",
            "config": {"bidaf": {"characters": False}},
        },
        {"name": "bidaf", "label": "bidaf-no-words", "config": {"bidaf": {"words": False}}},
    ]
    config.study.datasets = [SQUAD]
    config.study.sweeps = []


def _cloze(config: ConfigDict) -> None:
    config.bidaf.cloze = True
    config.train.update(batch_size=48, epochs=8)


def _laptop(config: ConfigDict) -> None:
    """Adam needs far fewer steps than AdaDelta does."""
    _squad(config)
    config.limit = 12_000
    config.bidaf.update(hidden=64, filters=50)
    config.train.update(optimizer="adamw", learning_rate=2e-3, beta2=0.999, epsilon=1e-8, clip=5.0)
    config.train.update(schedule="linear", warmup=0.02, batch_size=32, epochs=8)


def get_config(variant: str = "squad") -> ConfigDict:
    config = bidaf_recipe()
    variants = {"squad": _squad, "ablations": _ablations, "cloze": _cloze, "laptop": _laptop}
    choose(variant, variants)(config)
    return config
