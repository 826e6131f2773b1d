import dataclasses
import io
import json

import numpy as np
import pandas as pd
import pytest

from mrcjax.data.examples import Example
from mrcjax.data.load import load_data
from mrcjax.errors import InputError
from mrcjax.migrations.misread_data import misreadings
from tests.data.formats import lines
from tests.data.test_reading_spans import texts

ASKED = "Who sang?"
TEXTS = ['An owl\'s "hoot" rang,\nthen [silence].', "At the café a lark sang."]
JOINED = "\n\n".join(TEXTS)
REPLY, GOLD = "An owl", "a lark"


@dataclasses.dataclass
class Document:
    """Prints as LangChain's does."""

    metadata: dict
    page_content: str


OBJECTS = [Document({"page": 1, "ok": True, "score": 1e-05}, text) for text in TEXTS]
LANGCHAIN = [{"id": None, "type": "Document", **vars(each)} for each in OBJECTS]
DUMPD = [{"lc": 1, "id": ["langchain", "Document"], "kwargs": each} for each in LANGCHAIN]
NODES = [{"node": {"metadata": {"page": 1}, "text": text}, "score": 0.5} for text in TEXTS]
EXPORTS = {
    "old ragas": {"question": ASKED, "contexts": TEXTS, "answer": REPLY, "ground_truths": [GOLD]},
    "ragas": {"question": ASKED, "contexts": TEXTS, "answer": REPLY, "ground_truth": GOLD},
    "renamed ragas": {"question": ASKED, "contexts": TEXTS, "answer": REPLY, "reference": GOLD},
    "new ragas": {
        "user_input": ASKED,
        "retrieved_contexts": TEXTS,
        "reference_contexts": TEXTS[1:],
        "document": "birds.pdf",
        "response": REPLY,
        "reference": GOLD,
    },
    "LangChain": {"input": ASKED, "context": LANGCHAIN, "answer": REPLY, "reference": GOLD},
    "dumpd": {"query": ASKED, "source_documents": DUMPD, "result": REPLY, "answer": GOLD},
    "LlamaIndex": {"query": ASKED, "source_nodes": NODES, "reference_answer": GOLD},
    "Haystack": {
        "question": ASKED,
        "documents": [{"content": text, "meta": {"page": 1}} for text in TEXTS],
        "ground_truth_answer": GOLD,
    },
    "DeepEval": {
        "input": ASKED,
        "actual_output": REPLY,
        "expected_output": GOLD,
        "context": None,
        "retrieval_context": TEXTS,
    },
    "FiD": {"question": ASKED, "answers": [GOLD], "ctxs": [{"text": text} for text in TEXTS]},
}


def parquet(records):
    return pd.DataFrame(records).to_parquet()


def workbook(records):
    pd.DataFrame(records).to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


def json_in_cells(records):
    cells = pd.DataFrame(records).map(lambda x: json.dumps(x) if isinstance(x, list) else x)
    return cells.to_csv()


SAVED = {
    "JSON": json.dumps,
    "JSON Lines": lines,
    "Parquet": parquet,
    "CSV": lambda records: pd.DataFrame(records).to_csv(index=False),
    "CSV of arrays": lambda records: pd.read_parquet(io.BytesIO(parquet(records))).to_csv(),
    "CSV with JSON": json_in_cells,
    "Excel": workbook,
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_is_read_alike_however_it_is_saved(load, export):
    for saved, save in SAVED.items():
        data = load(save([EXPORTS[export]] * 2))
        read = [(each.question, each.passage, each.answers) for each in data.examples]
        assert read == [(ASKED, JOINED, (GOLD,))] * 2, saved
        assert texts(data.examples[0]) == {"document_0": TEXTS[:1], "document_1": TEXTS[1:]}
    assert load(json.dumps(EXPORTS[export])).examples[0].passage == JOINED


@pytest.mark.parametrize(
    "cell",
    [
        OBJECTS,
        [(each, 0.5) for each in OBJECTS],
        np.array(TEXTS),
        [np.str_(each) for each in TEXTS],
        tuple(TEXTS),
        [f"page_content='{text}' metadata={{'page': 1}}" for text in TEXTS],
        [None, TEXTS[0], "", TEXTS[1]],
    ],
)
def test_documents_are_read_as_objects_and_as_python_prints_them(cell):
    for given in (cell, repr(cell)):
        record = {"Frage": ASKED, "contexts": given, "answer": GOLD}
        data = load_data([record], columns="question=Frage,passage=contexts")
        assert data.examples[0].passage == JOINED


@pytest.mark.parametrize(
    "passage",
    [
        '["Sing," said the owl] and a lark did.',
        '("a lark")',
        '[{"role": "user", "content": "a lark"}]',
        '{"singer": "a lark", "songs": ["dawn"]}',
        '[["singer", "song"], ["a lark", "dawn"]]',
    ],
)
def test_a_passage_that_only_looks_like_documents_stays_text(passage):
    data = load_data([{"question": ASKED, "context": passage, "answer": GOLD}])
    assert data.examples[0].passage == passage


@pytest.mark.parametrize("cell", [repr(TEXTS)[:-9], "['a' 'b' ... 'z']", "[‘a’, ‘b’]", "[]"])
def test_a_list_that_is_cut_short_or_empty_is_not_taken_for_text(cell):
    data = load_data([EXPORTS["ragas"], EXPORTS["ragas"] | {"contexts": cell}])
    assert (len(data), len(data.skipped)) == (1, 1)


def test_a_reply_never_stands_in_for_a_missing_ground_truth():
    whole = EXPORTS["ragas"]
    lacking = {key: value for key, value in whole.items() if key != "ground_truth"}
    data = load_data([lacking, whole | {"ground_truth": None}, whole])
    assert [(each.id, each.answers) for each in data.examples] == [("question-3", (GOLD,))]
    assert len(data.skipped) == 2
    assert "'answer' is taken for a system's reply" in data.notices[0]
    assert load_data(list(data.examples)).examples[0].answers == (GOLD,)
    assert load_data([whole], columns="answer=answer").examples[0].answers == (REPLY,)


@pytest.mark.parametrize(
    ("answer", "reference", "gold"),
    [
        (REPLY, GOLD, GOLD),
        ("It was an owl.", "It was a lark.", "It was a lark."),
        (REPLY, "The lark sang there.", "The lark sang there."),
        (GOLD, "Finch 1998, p. 3", GOLD),
        ("yes", "https://example.org/larks", "yes"),
        ("yes", "Finch 1998, p. 3", "yes"),
        ("yes", "No, it was not.", "No, it was not."),
    ],
)
def test_a_reference_is_the_gold_answer_unless_it_names_a_source(answer, reference, gold):
    record = {"question": ASKED, "context": JOINED, "answer": answer, "reference": reference}
    data = load_data([record])
    assert data.examples[0].answers == (gold,)
    assert any("--columns answer=" in each for each in data.notices)


@pytest.mark.parametrize(
    "others",
    [
        {"answer": GOLD, "correct_answer": True},
        {"answer": GOLD, "reference": "https://example.org/larks"},
        {"answer": REPLY, "expected_response": GOLD},
    ],
)
def test_a_verdict_or_an_address_is_no_gold_answer(others):
    data = load_data([{"question": ASKED, "contexts": TEXTS, **others}])
    assert data.examples[0].answers == (GOLD,)


ALIASED = {
    "question": ASKED,
    "context": TEXTS[1],
    "answer": GOLD,
    "answer_aliases": ["Alauda", GOLD],
}
LISTED = {
    "question": ASKED,
    "context": TEXTS[1],
    "answers": [{"text": GOLD, "aliases": ["Alauda"]}],
}
PARAGRAPHS = [
    {"idx": 0, "title": "Owl", "paragraph_text": "An owl ate a lark.", "is_supporting": False},
    {"idx": 1, "title": "Lark", "paragraph_text": "Then a lark sang.", "is_supporting": True},
]
MUSIQUE = {
    "paragraphs": PARAGRAPHS,
    "question": ASKED,
    "question_decomposition": [{"question": "Which bird?", "answer": "lark"}],
    "answer": GOLD,
    "answer_aliases": ["Alauda"],
    "answerable": True,
}
TRIVIA = {
    "question": ASKED,
    "entity_pages": {"title": ["Owl"], "wiki_context": TEXTS[:1]},
    "search_results": {"title": ["Lark"], "rank": [0], "search_context": TEXTS[1:]},
    "answer": {"aliases": ["Alauda", GOLD], "normalized_aliases": ["alauda"], "value": GOLD},
}


@pytest.mark.parametrize("record", [ALIASED, LISTED, MUSIQUE, TRIVIA])
def test_aliases_are_further_gold_answers(load, record):
    for saved, save in SAVED.items():
        example = load(save([record] * 2)).examples[0]
        assert example.answers == (GOLD, "Alauda"), saved
        assert example.passage[example.answer_span[0] :] == "a lark sang.", saved


def test_musique_has_supporting_paragraphs_and_unanswerable_questions(load):
    answerable, other = load(lines([MUSIQUE, MUSIQUE | {"answerable": False}])).examples
    assert texts(answerable) == {
        **{e: ["An owl ate a lark."] for e in ("Owl", "document_0", "distractor")},
        **{e: ["Then a lark sang."] for e in ("Lark", "document_1", "supporting", "gold")},
    }
    assert other.answers == ()
    assert load(json.dumps(MUSIQUE)).examples == (answerable,)


def test_triviaqas_withheld_answer_is_no_gold():
    data = load_data([TRIVIA, TRIVIA | {"answer": {"value": "<unk>", "aliases": []}}])
    assert [each.passage for each in data.examples] == [JOINED]


def test_triviaqas_own_download_is_read_with_its_evidence(tmp_path):
    asked = {
        "Question": ASKED,
        "QuestionId": "t1",
        "Answer": {"Aliases": ["Alauda"], "Value": GOLD},
        "EntityPages": [{"Filename": "Owl.txt", "Title": "Owl"}],
        "SearchResults": [{"Filename": "1/1_0.txt", "Title": "Lark", "Description": "A lark…"}],
    }
    lost = asked | {"EntityPages": [{"Filename": "Wren.txt"}]}
    (tmp_path / "qa").mkdir()
    (file := tmp_path / "qa/web-dev.json").write_text(
        json.dumps({"Data": [asked, lost], "Version": 1})
    )
    with pytest.raises(InputError, match="Put the folder `evidence`"):
        load_data(file)
    for name, text in zip(("wikipedia/Owl.txt", "web/1/1_0.txt"), TEXTS, strict=True):
        (page := tmp_path / "evidence" / name).parent.mkdir(parents=True)
        page.write_bytes(f"{text}\n".encode())
    data = load_data(file)
    assert [(e.id, e.passage, e.answers) for e in data.examples] == [
        ("t1", JOINED, (GOLD, "Alauda"))
    ]
    assert "no file 'Wren.txt'" in data.skipped[0]


@pytest.mark.parametrize(
    ("passage", "fields", "clause"),
    [
        (JOINED, {"title": "Birds", "reference": "Finch 1998"}, None),
        (JOINED, {"ground_truth": REPLY}, None),
        (JOINED, {"ground_truth": GOLD}, "a system's reply"),
        (JOINED, {"answer_aliases": "['Bubo']"}, "aliases"),
        (repr(TEXTS), {}, "brackets and all"),
    ],
)
def test_stored_examples_show_what_version_0_1_misread(passage, fields, clause):
    found = misreadings([Example("q", ASKED, passage, (REPLY,), None, fields)], None, None)
    assert [clause in each for each in found] == ([True] if clause else [])


def test_aliases_that_a_run_did_not_store_are_found_in_its_source(tmp_path):
    (file := tmp_path / "data.jsonl").write_text(lines([ALIASED] * 2))
    assert misreadings([Example("q", ASKED, TEXTS[1], (GOLD,))], None, str(file))
    assert not misreadings([Example("q", "Who slept?", TEXTS[1], (GOLD,))], None, str(file))
    assert not misreadings(load_data(file).examples, None, str(file))


def test_a_cluster_and_a_passage_id_are_fields_in_every_layout(load):
    marks = {"cluster": "birds", "passage_id": "p7"}
    asked = {"question": ASKED, "answer": GOLD}
    saved = [save([EXPORTS["ragas"] | marks] * 2) for save in SAVED.values()]
    nested = [
        {"paragraphs": [{"context": JOINED, "qas": [asked | marks]}]},
        {"paragraphs": [{"context": JOINED, "qas": [asked]} | marks]},
        {"paragraphs": [{"context": JOINED, "qas": [asked]}]} | marks,
        MUSIQUE | marks,
    ]
    for content in (*saved, *(json.dumps({"data": [each]}) for each in nested)):
        assert load(content).examples[0].fields.items() >= marks.items()
