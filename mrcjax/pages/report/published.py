"""Figures from the two papers, by a run's `labels.paper`.

Cui et al., "Multilingual multi-aspect explainability analyses on machine reading comprehension
models", iScience, 2022, and Seo et al., "Bidirectional Attention Flow for Machine Comprehension",
ICLR 2017.
"""

BIDAF = "bidaf-squad"

#: EM and F1 with a zone hidden in training: Cui et al.'s Table 1, and BiDAF's ablations.
TRAINED: dict[str | None, dict[str, tuple[float, float]]] = {
    "squad": {
        "none": (80.687, 88.129),
        "cls": (80.802, 88.276),
        "mid_sep": (80.689, 88.082),
        "end_sep": (80.522, 87.959),
        "special": (78.956, 86.414),
        "diagonal": (80.645, 88.241),
        "q2": (76.395, 84.195),
        "q2p": (79.941, 87.352),
        "p2q": (12.763, 16.355),
        "p2": (34.441, 51.792),
    },
    "cmrc": {
        "none": (63.796, 84.789),
        "cls": (64.119, 84.858),
        "mid_sep": (63.896, 84.626),
        "end_sep": (64.299, 84.866),
        "special": (63.659, 83.945),
        "diagonal": (64.548, 84.908),
        "q2": (60.100, 80.625),
        "q2p": (64.517, 84.592),
        "p2q": (15.070, 18.466),
        "p2": (16.278, 42.906),
    },
    BIDAF: {"none": (67.7, 77.3), "q2p": (63.6, 73.7), "p2q": (57.2, 67.7)},
}

#: EM with a zone hidden at decoding, whole or its top 10: Table 2.
DECODED: dict[str | None, dict[tuple[str, int | None], float]] = {
    "squad": {
        ("q2", None): 40.464,
        ("q2p", None): 77.533,
        ("p2q", None): 4.354,
        ("p2", None): 6.923,
        ("head", 10): 66.539,
        ("q2", 10): 65.272,
        ("q2p", 10): 79.743,
        ("p2q", 10): 45.790,
        ("p2", 10): 78.412,
    },
    "cmrc": {
        ("q2", None): 27.145,
        ("q2p", None): 56.390,
        ("p2q", None): 1.634,
        ("p2", None): 28.565,
        ("head", 10): 57.813,
        ("q2", 10): 58.652,
        ("q2p", 10): 63.324,
        ("p2q", 10): 43.939,
        ("p2", 10): 63.175,
    },
}

#: The correlation of k with EM, and its deviation over seeds: Table 3.
CORRELATIONS: dict[str | None, dict[str, tuple[float, float]]] = {
    "squad": {
        "q2": (0.624, 0.083),
        "q2p": (0.159, 0.435),
        "p2q": (0.765, 0.017),
        "p2": (0.534, 0.216),
    },
    "cmrc": {
        "q2": (-0.316, 0.370),
        "q2p": (0.134, 0.531),
        "p2q": (0.778, 0.118),
        "p2": (0.291, 0.299),
    },
}


def score(paper: str | None, metric: str, zone: str, top_k: int | None = None) -> float | None:
    """The published counterpart of a zone hidden at decoding. The zone `none` is the baseline."""
    if zone == "none" or (paper == BIDAF and top_k is None):
        return trained_score(paper, metric, zone)
    return DECODED.get(paper, {}).get((zone, top_k)) if metric == "em" else None


def trained_score(paper: str | None, metric: str, mask: str) -> float | None:
    return dict(zip(("em", "f1"), TRAINED.get(paper, {}).get(mask, ()), strict=False)).get(metric)
