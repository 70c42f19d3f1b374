"""The pages: a run's report, a comparison of runs, and a run's display in a notebook."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from nearfar.report import scores
from nearfar.report.verdict import chance_of, verdict
from nearfar.storage.runs import REPORT, RunRecord, SourceRecord
from nearfar.storage.store import Store


def write_report(store: Store, record: RunRecord) -> str:
    """Write runs/ID/report.html, and give its path or URL."""
    path = f"runs/{record.run}/{REPORT}"
    store.files.write(path, notebook_html(store, record).encode())
    return store.files.url_of(path)


def comparison_page(store: Store, records: list[RunRecord]) -> str:
    return "".join(notebook_html(store, record) for record in records)


def notebook_html(store: Store, record: RunRecord) -> str:
    parts = [_part(store, record, source) for source in record.sources]
    return _templates().get_template("notebook.html").render(record=record, parts=parts)


def _part(store: Store, record: RunRecord, source: SourceRecord) -> dict[str, Any]:
    done = scores.finished(record, source)
    return {"source": source, "findings": verdict(done, chance_of(store, done))}


@cache
def _templates() -> Environment:
    loader = FunctionLoader(lambda name: (files("nearfar.report") / "page" / name).read_text("utf-8"))
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
