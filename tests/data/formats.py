"""Twenty of the sample's questions, and a writer for each format that could hold them."""

import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa

from mrcjax.data.load import SAMPLE, load_data

TWENTY = load_data(SAMPLE).examples[:20]


def essentials(examples):
    return [(e.id, e.question, e.passage, e.answers, e.answer_span) for e in examples]


def _starts(example):
    return [example.answer_span[0], *map(example.passage.find, example.answers[1:])]


def flat(examples=TWENTY):
    """As Hugging Face has SQuAD."""
    return [
        {
            "id": each.id,
            "title": each.fields["title"],
            "context": each.passage,
            "question": each.question,
            "answers": {"text": list(each.answers), "answer_start": _starts(each)},
        }
        for each in examples
    ]


def squad(examples=TWENTY):
    articles = {}
    for each in examples:
        answers = [
            {"text": text, "answer_start": start}
            for text, start in zip(each.answers, _starts(each), strict=True)
        ]
        paragraph = {"context": each.passage, "qas": []}
        article = {"title": each.fields["title"], "paragraphs": [paragraph]}
        questions = articles.setdefault(each.passage, article)["paragraphs"][0]["qas"]
        questions.append({"id": each.id, "question": each.question, "answers": answers})
    return {"version": "1.1", "data": list(articles.values())}


def _cmrc():
    return [
        {
            "context_id": each.passage_id,
            "context_text": each.passage,
            "title": each.fields["title"],
            "qas": [{"query_id": each.id, "query_text": each.question, "answers": each.answers}],
        }
        for each in TWENTY
    ]


def _mrqa():
    yield {"header": {"dataset": "Sample", "split": "dev"}}
    for each in TWENTY:
        start, end = each.answer_span
        question = {
            "qid": each.id,
            "id": "the source's own",
            "question": each.question,
            "answers": each.answers,
            "detected_answers": [{"text": each.answers[0], "char_spans": [[start, end - 1]]}],
        }
        yield {"id": "", "context": each.passage, **each.fields, "qas": [question]}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def sheet(**dialect):
    """As a person fills in a spreadsheet: no offsets, and a column for a second answer."""
    rows = [[e.id, e.fields["title"], e.passage, e.question, *e.answers] for e in TWENTY]
    return table([["id", "title", "passage", "question", "answer", "answer_2"], *rows], **dialect)


def _frame():
    return pd.DataFrame(flat())


def _with_arrays():
    def arrays(answers):
        return {
            "text": np.array(answers["text"], object),
            "answer_start": np.array(answers["answer_start"], np.int32),
        }

    return _frame().assign(answers=lambda frame: frame.answers.map(arrays))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def _arrow(new_writer):
    columns = pa.Table.from_pylist(flat())
    with new_writer(file := io.BytesIO(), columns.schema) as writer:
        writer.write_table(columns, max_chunksize=7)
    return file.getvalue()


def _label_studio():
    def annotation(text, start):
        span = {"start": start, "end": start + len(text), "text": text, "labels": ["Answer"]}
        return {"result": [{"from_name": "answer", "to_name": "text", "value": span}]}

    return [
        {
            "id": each.id,
            "data": {"text": each.passage, "question": each.question, **each.fields},
            "annotations": list(map(annotation, each.answers, _starts(each))),
            "drafts": [],
        }
        for each in TWENTY
    ]


WRITERS = {
    "Excel": lambda: saved(workbook(Sheet1=csv.reader(io.StringIO(sheet())))),
    "Arrow stream": lambda: _arrow(pa.ipc.new_stream),
    "Arrow file": lambda: _arrow(pa.ipc.new_file),
    "Label Studio": lambda: json.dumps(_label_studio()),
    "SQuAD": lambda: json.dumps(squad()),
    "indented SQuAD": lambda: json.dumps(squad(), indent=2),
    "CMRC": lambda: json.dumps(_cmrc()),
    "MRQA": lambda: lines(_mrqa()),
    "JSON list": lambda: json.dumps(flat(), indent=1),
    "JSON under data": lambda: json.dumps({"version": 1, "data": flat()}),
    "JSON under another key": lambda: json.dumps({"questions": flat()}),
    "JSON by id": lambda: json.dumps({row.pop("id"): row for row in flat()}),
    "JSON of lists": lambda: json.dumps(_frame().to_dict("list")),
    "pandas' default JSON": lambda: _frame().to_json(),
    "pandas' split JSON": lambda: _frame().to_json(orient="split"),
    "JSON Lines": lambda: lines(flat()),
    "CSV with printed dicts": lambda: _frame().to_csv(),
    "CSV with printed arrays": lambda: _with_arrays().to_csv(index=False),
    "flattened CSV": lambda: pd.json_normalize(_with_arrays().to_dict("records")).to_csv(),
    "spreadsheet CSV": sheet,
    "TSV": lambda: sheet(delimiter="\t"),
    "Parquet": lambda: _frame().to_parquet(),
}


def encoded(name):
    content = WRITERS[name]()
    return content.encode() if isinstance(content, str) else content
