"""What every page shares: its templates, and a place to be written."""

import html
import re
from collections.abc import Iterable
from typing import Any

import jinja2
from etils import epath

from mrcjax.errors import InputError
from mrcjax.files.outputs import STUDY, SWEEP, check_file, check_folder, find_record, in_the_way
from mrcjax.files.paths import PathLike, as_path, find_paths
from mrcjax.store.metrics import USUAL, Metric

#: What the files of every release so far have in common.
_PAGE = r"\s*<!doctype html>.{,500}?<title>[^<]* · mrcjax</title>".encode()
_PAGES = {
    "report": ("report", rb'(?=.*<aside id="drawer")'),
    "explain": ("explanation", rb"(?=.*<body data-language=)"),
}
_SIGNATURES = {
    ".csv": rb"setting,|[^\n]*condition,[^\n]*,em_delta_low,",
    ".tex": rb"\\begin\{table\*?\}\n\\centering\\small\n\\caption\{",
    ".pdf": rb"%PDF.*Matplotlib",
    ".png": rb".PNG.*Matplotlib",
}
_FIGURE_NAMES = (
    r"(results|question_types|slices)\.csv|({trained}|baselines)\.(csv|tex)|"
    r"({zones}|correlations|conditions|joint|no_answer|operations|controls|shares|"
    r"layers|windows|heads|grid|"
    r"each_head|ranks|difference|question_types|slices|cumulative|curve|attention|ranking)"
    r"(_.+)?_({metrics})(_(un)?answerable)?\.(csv|tex|pdf|png)"
)
_NAMES = {"trained": "trained", "zones": "zones"}
_PAPER_NAMES = {"trained": "table1", "zones": "table[23]|figure[3-7]"}


def template(page: str, **shared: Any) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mrcjax.pages", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    templates.globals |= shared
    return templates.get_template(f"{page}/{page}.html")


def in_a_frame(page: str, title: str) -> str:
    """The frame keeps a page's styles and scripts apart from a notebook's."""
    return (
        f'<iframe sandbox="allow-scripts allow-downloads" title="{title}" width="100%" '
        f'height="820" style="border: 0; resize: vertical" srcdoc="{html.escape(page)}"></iframe>'
    )


def page_path(path: PathLike, page: str) -> epath.Path:
    """Checks that a `report` or `explain` page may be written: only one of its kind is replaced."""
    file = as_path(path)
    if file.is_dir() or str(path).endswith("/"):
        raise InputError(f"{file} is a folder. Name the page's file, such as {file}/page.html.")
    job, mark = _PAGES[page]
    check_file(file, job, mark + _PAGE)
    return file


def figures_path(
    path: PathLike, paper: bool, runs: Iterable[PathLike], metrics: Iterable[Metric] = USUAL
) -> epath.Path:
    """Checks that the figures and tables of the folders `runs` may be written."""
    folder = as_path(path)
    check_folder(folder)
    # A job's folder has a results.csv too, which must stay about its own runs.
    is_of_a_job = find_record(folder, SWEEP) or find_record(folder, STUDY)
    reported = (as_path(run).resolve() for run in runs)
    if is_of_a_job and not all(run.is_relative_to(folder.resolve()) for run in reported):
        raise in_the_way(folder / "results.csv", "report", "--figures")
    endings = "|".join(re.escape(each.name) for each in metrics)
    names = re.compile(_FIGURE_NAMES.format(metrics=endings, **_PAPER_NAMES if paper else _NAMES))
    found = [each for each in find_paths(folder, "*") if names.fullmatch(each.name)]
    for each in found:
        check_file(each, "report", _SIGNATURES[each.suffix], "--figures")
    # Matplotlib draws other people's pictures too, so these are known by the tables beside them.
    if found and all(each.suffix in (".pdf", ".png") for each in found):
        raise in_the_way(found[0], "report", "--figures")
    return folder
