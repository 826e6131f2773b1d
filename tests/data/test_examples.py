import numpy as np
import pytest

from mrcjax.data.examples import Dataset, Example
from mrcjax.data.load import SAMPLE, load_data
from mrcjax.errors import InputError

LARK = {"id": "a", "question": "Who?", "passage": "A lark", "answers": ("lark",)}
EXAMPLE = Example(**LARK, answer_span=(2, 6))


@pytest.mark.parametrize(
    "wrong",
    [
        {"id": None},
        {"question": 3},
        {"passage": ["A lark"]},
        {"answers": None},
        {"answers": {"text": ["lark"]}},
        {"answers": [None]},
        {"answer_span": 2},
        {"answer_span": (2.5, 6)},
        {"fields": "title"},
    ],
)
def test_an_example_refuses_a_wrong_value_by_name(wrong):
    with pytest.raises(InputError, match=f"Example.{next(iter(wrong))}"):
        Example(**LARK | wrong)


@pytest.mark.parametrize("answers", ["lark", ["lark"], np.array(["lark"])])
def test_an_example_takes_answers_and_spans_in_any_sequence(answers):
    example = Example(**LARK | {"answers": answers}, answer_span=np.array([2, 6]))
    assert Dataset("a", [example], "en").fingerprint == Dataset("b", (EXAMPLE,), "en").fingerprint


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((None, [EXAMPLE], "en"), "Dataset.name"),
        (("a", ["Who?"], "en"), "Dataset.examples"),
        (("a", EXAMPLE, "en"), "Dataset.examples"),
        (("a", [EXAMPLE], None), "Dataset.language"),
        (("a", [EXAMPLE, EXAMPLE], "en"), "2 examples have the id 'a'"),
    ],
)
def test_a_dataset_refuses_a_wrong_value(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Dataset(*arguments)


@pytest.mark.parametrize("wrong", [{"language": 3}, {"language": ""}, {"columns": ["question"]}])
def test_load_data_refuses_a_wrong_argument_by_name(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        load_data(SAMPLE, **wrong)
