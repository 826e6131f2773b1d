"""The two files that sum up a run folder."""

import pandas as pd

from mrcjax.files import PathLike, as_path, write_whole
from mrcjax.pages.report.page import Report, render
from mrcjax.pages.spreadsheet import to_csv


def write_summary(run: PathLike) -> pd.DataFrame:
    """Writes `results.csv` and `report.html` into a run's folder, and returns the results."""
    folder, report = as_path(run), Report.of(run)
    results = pd.concat([each.results for each in report.analysed], ignore_index=True)
    write_whole(folder / "results.csv", to_csv(results))
    write_whole(folder / "report.html", render(report))
    return results
