import json

import pandas as pd
import pyarrow as pa
import pytest

from mrcjax.data.load import load_data
from tests.data.formats import lines

LARK = {"question": "Who sang?", "passage": "An owl slept. A lark sang.", "answer": "A lark"}
SPANS = [{"owl": [[0, 13]]}, {"verbs": [[7, 12], [21, 25]]}, None]
ROWS = [LARK | {"id": str(at), "spans": each} for at, each in enumerate(SPANS)]
FRAME = pd.DataFrame(ROWS)
SPELLED = FRAME.assign(spans=[each and json.dumps(each) for each in SPANS])
MAP = pa.map_(pa.string(), pa.list_(pa.list_(pa.int32())))


def texts(example):
    return {name: [example.passage[a:b] for a, b in each] for name, each in example.spans.items()}


def written(write):
    def source(path):
        write(path)
        return path

    return source


SOURCES = {
    "JSON Lines": written(lambda path: path.write_text(lines(ROWS))),
    "pandas' JSON": written(FRAME.to_json),
    "CSV with JSON": written(SPELLED.to_csv),
    "CSV as Python prints": written(FRAME.to_csv),
    "Excel": written(lambda path: SPELLED.to_excel(path, engine="openpyxl")),
    "Parquet struct": written(FRAME.to_parquet),
    "frame of arrays": lambda _: pa.Table.from_pylist(ROWS).to_pandas(),
    "CSV of arrays": written(pa.Table.from_pylist(ROWS).to_pandas().to_csv),
    "Arrow map": lambda _: pa.table(FRAME.to_dict("list") | {"spans": pa.array(SPANS, MAP)}),
    "examples": lambda _: load_data(ROWS).examples,
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_format_gives_the_same_spans(source, tmp_path, caplog):
    data = load_data(SOURCES[source](tmp_path / "export.xlsx"))
    expected = [{"owl": ["An owl slept."]}, {"verbs": ["slept", "sang"]}, {}]
    assert list(map(texts, data.examples)) == expected
    assert data.fingerprint == load_data(FRAME.drop(columns="spans")).fingerprint
    assert not any(each.fields for each in data.examples) and not caplog.records


@pytest.mark.parametrize("owl", [[3, 6], [[3.0, 6.0]], [{"start": 3, "end": 6}]])
def test_a_range_may_be_spelled_in_other_ways(owl):
    assert texts(load_data([LARK | {"spans": {"owl": owl}}]).examples[0]) == {"owl": ["owl"]}


def test_a_questions_spans_join_those_of_its_paragraph():
    question = {"question": "Who sang?", "answers": ["A lark"]}
    own = ({}, {"spans": None}, {"spans": {"bird": [[16, 20]], "verb": None}})
    shared = {"context": LARK["passage"], "spans": {"bird": [[3, 6]], "verb": [[7, 12]]}}
    data = load_data({"data": [{"paragraphs": [shared | {"qas": [question | e for e in own]}]}]})
    expected = [{"bird": [bird], "verb": ["slept"]} for bird in ("owl", "owl", "lark")]
    assert list(map(texts, data.examples)) == expected


@pytest.mark.parametrize(
    "other", [[[0, 2, "DET"]], [{"start": 0, "end": 2, "label": "DET"}], {"n": 3}, "two", "{", 2]
)
def test_spans_of_another_shape_are_an_ordinary_field(other, caplog):
    (example,) = load_data([LARK | {"spans": other}]).examples
    assert (example.spans, example.fields) == ({}, {"spans": other})
    assert "`spans` in another shape" in caplog.text


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"x": [[0, 2], [20, 99]]}, "'x' has the range [20, 99], and the passage has 26"),
        ({"x": [[6, 3]]}, "'x' has the range [6, 3]"),
        ({"x": [[-3, 6]]}, "'x' has the range [-3, 6]"),
        ({"x": [[0.5, 6]]}, "in whole numbers"),
        ({"x": ["owl"]}, "must be a list of [start, end]"),
        ({"answer": [[3, 6]]}, "cannot be named 'answer'"),
        ({" ": [[3, 6]]}, "name is blank"),
    ],
)
def test_a_bad_span_is_named_and_its_question_is_kept_without_it(load, caplog, bad, cause):
    data = load(lines([LARK, LARK | {"spans": bad | {"owl": [[3, 6]]}}]))
    assert list(map(texts, data.examples)) == [{}, {"owl": ["owl"]}]
    (notice,) = caplog.messages
    assert "export, line 2" in notice and cause in notice


@pytest.mark.parametrize(("counted", "is_told"), [("\r\n", False), ("\n", True)])
def test_spans_stay_on_their_words_where_a_cell_holds_crlf(load, caplog, counted, is_told):
    passage = counted.join(["An owl slept.", "", "A lark sang.", "Dawn came."])
    spans = {"song": [[passage.index("A lark"), passage.index("sang") + 5]]}
    spans["end"] = [[passage.index("Dawn"), len(passage)]]
    table = pd.DataFrame([LARK | {"passage": passage, "spans": json.dumps(spans)}]).to_csv()
    (example,) = load(table.replace(counted, "\r\n")).examples
    assert "\r" not in example.passage
    assert texts(example) == {"song": ["A lark sang."], "end": ["Dawn came."]}
    assert ("moved to match" in caplog.text) == is_told


@pytest.mark.parametrize(
    ("passage", "start", "span", "text"),
    [
        ("🦉 An owl slept. A lark sang.", None, [6, 9], "owl"),
        ("🦉 An owl slept. A lark sang.", None, [5, 8], "owl"),
        ("🦉 An owl slept. A lark sang.", 16, [6, 9], "wl "),
        ("🦉猫头鹰睡了。A lark", 8, [2, 5], "猫头鹰"),
        ("Käuzchen schläft. A lark", 20, [10, 18], "schläft"),
        ("Ka\u0308uzchen schla\u0308ft. A lark", None, [9, 16], "schla\u0308ft"),
        ("An\nowl slept. A lark", 15, [4, 7], "owl"),
        ("An\nowl slept. A lark", None, [4, 7], "wl "),
    ],
)
def test_spans_are_counted_in_another_way_only_on_evidence(passage, start, span, text):
    row = LARK | {"passage": passage, "answer_start": start, "spans": {"x": [span]}}
    assert texts(load_data([row]).examples[0]) == {"x": [text]}
