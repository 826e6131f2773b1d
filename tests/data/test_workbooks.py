import datetime

import pytest

from mrcjax.errors import InputError
from tests.data.formats import saved, workbook

HEADER = ["id", "question", "passage", "answer"]
LARK = ["Who sang?", "A lark sang.", "A lark"]


@pytest.mark.parametrize(
    ("value", "typed"),
    [
        (1867, "1867"),
        (2.5, "2.50"),
        (2.5, "2,5"),
        (0.1 + 0.2, "0.3"),
        (1200, "1,200"),
        (1200.5, "1.200,50"),
        (0.15, "15%"),
        (7, "007"),
        (-4, "-4"),
        (datetime.date(1921, 5, 4), "May 4, 1921"),
        (datetime.date(1921, 5, 4), "04.05.1921"),
        (datetime.date(1921, 5, 1), "May 1921"),
        (datetime.time(9, 30), "9:30"),
    ],
)
def test_an_answer_that_excel_made_a_value_is_spelled_as_in_the_passage(load, value, typed):
    row = [12, "What?", f"Of 3 clerks, one wrote {typed}.", value]
    (example,) = load(saved(workbook(Data=[HEADER, row]))).examples
    assert (example.id, example.answers, example.answer_span[0]) == ("12", (typed,), 23)


def test_a_date_that_the_passage_does_not_spell_is_skipped_with_its_row(load):
    score = [2, "What was the score?", "They won 3-1.", datetime.date(2026, 3, 1)]
    data = load(saved(workbook(Data=[[], ["Questions"], HEADER, [1, *LARK], [], score])))
    (skipped,) = data.skipped
    assert "sheet 'Data', row 6: Excel made the answer a date" in skipped


def test_sheets_of_questions_are_pooled_and_all_visible_ones_are_named(load, caplog):
    book = workbook(
        Notes=[["Filled in on Monday"]],
        A=[HEADER, [1, *LARK], [2, *LARK]],
        B=[HEADER, [3, *LARK]],
        Old=[HEADER, [4, *LARK]],
        Blank=[],
    )
    book["Old"].sheet_state = "hidden"
    assert [each.id for each in load(saved(book)).examples] == ["1", "2", "3"]
    assert "'A' (2 rows), 'B' (1 rows) are pooled" in caplog.text
    assert "headings: sheet 'Notes'." in caplog.text


def test_a_passage_merged_over_several_rows_belongs_to_each(load):
    book = workbook(Data=[["Questions"], HEADER, [1, *LARK], [2, "It did what?", None, "sang"]])
    book["Data"].merge_cells("A1:D1")
    book["Data"].merge_cells("C3:C4")
    assert [each.passage for each in load(saved(book)).examples] == [LARK[1]] * 2


def test_other_headings_are_listed_and_can_be_named(load):
    content = saved(
        workbook(Notes=[["hello"]], Data=[["Title"], ["Frage", "text", "answer"], LARK])
    )
    with pytest.raises(InputError, match=r"sheet 'Data' has no column for the question.*'Frage'"):
        load(content)
    assert load(content, columns="question=Frage").examples[0].question == LARK[0]
