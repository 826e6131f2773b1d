"""What every page shares: its templates, and a place to be written."""

from typing import Any

import jinja2
from etils import epath

from mrcjax.errors import InputError
from mrcjax.files import PathLike, as_path, is_remote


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


def page_path(path: PathLike) -> epath.Path:
    """Refuses a place where no page can be written."""
    page = as_path(path)
    if page.is_dir() or str(path).endswith("/"):
        raise InputError(f"{page} is a folder. Name the page's file, such as {page}/page.html.")
    check_folder(page.parent)
    return page


def check_folder(folder: epath.Path) -> None:
    for each in () if is_remote(folder) else (folder, *folder.parents):
        if each.exists() and not each.is_dir():
            raise InputError(f"{each} is a file, where a folder is needed.")
