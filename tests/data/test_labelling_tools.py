import json

import pytest

from mrcjax.data.load import load_data

LARK = {"text": "A lark sang to a lark.", "question": "To whom?"}
SPAN = {"start": 15, "end": 21, "labels": ["Answer"]}


def task(*results, data=LARK, **annotation):
    result = [{"from_name": control, "value": value} for control, value in results]
    return {"id": 7, "data": data, "annotations": [{"result": result, **annotation}]}


@pytest.mark.parametrize("columns", [None, "id=position"])
@pytest.mark.parametrize(
    "record",
    [
        LARK | {"label": [[15, 21, "ANS"]], "Comments": []},
        LARK | {"label": [[2, 6, "DISTRACTOR"], [15, 21, "ANSWER"]]},
        LARK | {"entities": [{"id": 1, "label": "ANS", "start_offset": 15, "end_offset": 21}]},
        LARK | {"label": [SPAN | {"text": "a lark"}]},
        task(
            ("answer", SPAN),
            ("answer", {"start": 0, "end": 6, "text": "A lark", "labels": ["Clue"]}),
        ),
        task(("answer", SPAN | {"start": 15.0, "end": "21"})),
        task(("label", SPAN | {"text": "a lark"}), ("note", {"text": ["easy"]})),
        task(("answer", SPAN), ("question", {"text": ["To whom?"]}), data={"text": LARK["text"]}),
    ],
)
def test_a_marked_span_is_the_answer(load, record, columns):
    (example,) = load(json.dumps(record), columns=columns).examples
    assert (example.question, example.answers) == ("To whom?", ("a lark",))
    assert example.answer_span == (15, 21)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (task(("answer", SPAN), was_cancelled=True), "nothing is annotated"),
        (task(), "nothing is annotated"),
        (LARK | {"label": []}, "no column for the answer"),
        (LARK | {"label": [[15, 99, "ANSWER"]]}, "not within the passage"),
        (LARK | {"label": [[2, 6, "BIRD"], [7, 11, "VERB"]]}, "none is `answer`"),
    ],
)
def test_a_record_with_no_clear_answer_is_skipped_and_is_not_unanswerable(record, cause):
    data = load_data([task(("answer", SPAN)), record])
    assert len(data) == 1
    assert cause in data.skipped[0]


def test_an_answer_column_goes_before_marked_spans():
    data = load_data([LARK | {"answer": "sang", "entities": [[2, 6, "BIRD"]]}])
    assert data.examples[0].answers == ("sang",)
