import json

import pandas as pd
import pytest

from mrcjax.data.load import load_data
from tests.data.formats import lines
from tests.data.test_reading_spans import texts

ASKED = {"question": "Who sang?", "answers": ["A lark"]}
PAIRS = [["noise", "An owl slept."], ["gold", "A lark sang."], ["noise", "It rained."]]
CONTEXT = [
    ["Owl", ["An owl is no lark.", " It sleeps."]],
    ["Lark", ["A lark is a bird.", " The lark sang."]],
]
HOTPOT = {"_id": "h", "question": "Who sang?", "answer": "lark", "level": "easy"}
ORIGINAL = HOTPOT | {"context": CONTEXT, "supporting_facts": [["Lark", 1]]}
EXPORTED = HOTPOT | {
    "context": {"title": ["Owl", "Lark"], "sentences": [each for _, each in CONTEXT]},
    "supporting_facts": {"title": ["Lark"], "sent_id": [1]},
}


@pytest.mark.parametrize(
    "passage",
    [
        {"passage": PAIRS},
        {"context": [{"name": name, "title": "T", "text": text} for name, text in PAIRS]},
        {"ctxs": [{"id": "7", "title": name, "text": text, "score": 1} for name, text in PAIRS]},
        {"docs": [{"id": name, "title": None, "text": text} for name, text in PAIRS]},
        {"documents": json.dumps(PAIRS)},
    ],
)
def test_documents_are_joined_and_each_name_is_a_span(load, caplog, passage):
    (example,) = load(json.dumps(ASKED | passage)).examples
    assert example.passage == "An owl slept.\n\nA lark sang.\n\nIt rained."
    assert texts(example) == {
        "gold": ["A lark sang."],
        "noise": ["An owl slept.", "It rained."],
        "document_0": ["An owl slept."],
        "document_1": ["A lark sang."],
        "document_2": ["It rained."],
    }
    assert example.answer_span == (15, 21)
    assert not example.fields and not caplog.records


def test_a_title_that_no_span_may_have_is_changed():
    passage = [["Paris, Texas", "A lark"], ["Answer", "b"], [7, "c"], ["+", "d"], ["blank", " "]]
    data = load_data([ASKED | {"passage": passage, "spans": {"own": [[2, 6]]}}])
    places = (f"document_{at}" for at in range(4))
    assert data.span_names == ("7", "Answer document", "Paris Texas", "document", *places, "own")


def test_json_in_a_cell_stays_text_under_a_passages_usual_heading(load, caplog):
    table = pd.DataFrame([ASKED | {"passage": json.dumps(PAIRS)}]).to_csv()
    assert load(table).examples[0].passage == json.dumps(PAIRS)
    assert "head the column `documents`" in caplog.text
    names = load(table.replace("passage", "documents")).span_names
    assert names == ("document_0", "document_1", "document_2", "gold", "noise")


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"docs": ["A", "lark", "sang", "at", "dawn", "."]}, "a list of single words"),
        ({"docs": [{"name": "a"}]}, "document 1 has no `text`"),
        ({"docs": [["a", "b", "c"]]}, "not [name, text]"),
        ({"docs": []}, "the passage is blank"),
        ({"docs": '[["a", "b"'}, "the list of documents is damaged"),
        ({"docs": PAIRS, "supporting_facts": ["gold"]}, "is not [title, number]"),
    ],
)
def test_a_row_with_unusable_documents_is_skipped_with_the_cause(load, wrong, cause):
    (skipped,) = load(lines([ASKED | {"docs": PAIRS}, ASKED | wrong])).skipped
    assert "line 2" in skipped and cause in skipped


@pytest.mark.parametrize("layout", ["original", "exported", "Parquet", "frame", "CSV", "arrays"])
def test_hotpotqa_has_supporting_documents_and_distractors(tmp_path, layout):
    pd.DataFrame([EXPORTED]).to_parquet(table := tmp_path / "hotpot.parquet")
    sources = {"original": [ORIGINAL], "exported": [EXPORTED], "Parquet": table}
    sources |= {"CSV": tmp_path / "lists.csv", "arrays": tmp_path / "arrays.csv"}
    pd.DataFrame([ORIGINAL]).to_csv(sources["CSV"])
    pd.read_parquet(table).to_csv(sources["arrays"])
    (example,) = load_data(sources.get(layout) or pd.read_parquet(table)).examples
    assert (example.id, example.fields["level"]) == ("h", "easy")
    assert texts(example) == {
        **{e: ["An owl is no lark. It sleeps."] for e in ("Owl", "document_0", "distractor")},
        **{
            e: ["A lark is a bird. The lark sang."]
            for e in ("Lark", "document_1", "supporting", "gold")
        },
        "supporting_fact": [" The lark sang."],
    }
    assert example.passage[example.answer_span[0] :] == "lark sang."


def test_hotpotqas_no_is_not_the_word_in_its_passage():
    (example,) = load_data([ORIGINAL | {"answer": "no"}]).examples
    assert (example.answers, example.answer_span) == (("no",), None)


def test_sentences_without_spaces_of_their_own_are_kept_apart():
    data = load_data([ASKED | {"context": [["Lark", ["A lark sang.", "It flew."]]]}])
    assert data.examples[0].passage == "A lark sang. It flew."
