"""The pages: a run's report, a comparison of runs, the atlas, and a run's display in a notebook."""

import shlex
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearfar.errors import BadInput
from nearfar.report.drawing import palette
from nearfar.report.drawing.picture import reference
from nearfar.report.findings import sentences
from nearfar.report.findings.section import Findings
from nearfar.report.html import room
from nearfar.report.html.columns import NO_VALUE
from nearfar.report.html.history import histories, utc
from nearfar.report.html.payload import payload
from nearfar.report.text import scores
from nearfar.report.text.provenance import command_of, study_file
from nearfar.report.text.study import study_section
from nearfar.report.text.summary import decisions, shortfall, summarise
from nearfar.storage.core.records import RunRecord, SourceRecord
from nearfar.storage.core.runs import REPORT
from nearfar.storage.core.segments import Map, in_line
from nearfar.storage.core.store import Store

IN_NOTEBOOK = 4  # sources with a picture


def write_report(store: Store, record: RunRecord, on_workers: Map = in_line) -> str:
    """Write runs/ID/report.html, and give its path or URL."""
    store.files.write(_report_path(record), report_page(store, record, on_workers).encode())
    return store.files.url_of(_report_path(record))


def save_page(store: Store, records: list[RunRecord], path: Path) -> str:
    """One run's report, or a comparison of several, as a local file. Gives its path."""
    page = comparison_page(store, records) if len(records) > 1 else report_page(store, records[0])
    try:
        path.write_bytes(page.encode())
    except OSError as error:
        raise BadInput(f"Cannot write the report to {path}: {error.strerror or error}.") from None
    return str(path.resolve())


def report_page(store: Store, record: RunRecord, on_workers: Map = in_line) -> str:
    """Sources past the page's room have their verdict and scores, but no pictures."""
    summaries = [summarise(store, record, source) for source in record.sources]
    drawn = summaries[: room.SOURCES]
    findings = [Findings(store, summary.source, summary.maps) for summary in drawn]
    payloads = [
        payload(store, summary, room.Room(len(drawn)), found.extras(), on_workers)
        for summary, found in zip(drawn, findings, strict=True)
    ]
    return _page(
        "report.html",
        title=record.name or ", ".join(source.name for source in record.sources) or record.run,
        record=record,
        store=store.files.url,
        summaries=summaries,
        payloads=payloads + [None] * (len(summaries) - len(drawn)),
        findings=findings,
        which_space=sentences.which_space,
        standing=sentences.standing,
        decisions=decisions(record),
        shortfall=shortfall(record),
        study=study_section(store, record),
    )


def comparison_page(store: Store, records: list[RunRecord]) -> str:
    """The runs side by side, with each score over time. It needs their records only, so it outlives `gc`."""
    ordered = sorted({record.run: record for record in records}.values(), key=lambda r: utc(r.started))
    title = "1 run compared" if len(ordered) == 1 else f"{len(ordered)} runs compared"
    return _page(
        "comparison.html", title=title, records=ordered, histories=histories(ordered), store=store.files.url
    )


def atlas_page(record: RunRecord, source: SourceRecord, manifest: dict[str, Any]) -> str:
    """The viewer alone. The manifest tells it which tiles there are."""
    title = source.name if len(record.sources) > 1 else record.name or source.name
    return _page("atlas.html", title=title, record=record, source=source, manifest=manifest)


def notebook_html(store: Store, record: RunRecord) -> str:
    """The verdict, the table and a picture of the best maps: small enough to keep in a notebook."""
    from nearfar.report.drawing.paper import gallery_url

    summaries = [summarise(store, record, source) for source in record.sources]
    return (
        _templates()
        .get_template("notebook.html")
        .render(
            record=record,
            summaries=summaries,
            pictures=[
                at < IN_NOTEBOOK and summary.maps and gallery_url(store, record, summary.source)
                for at, summary in enumerate(summaries)
            ],
            report=store.files.url_of(_report_path(record)),
        )
    )


def _report_path(record: RunRecord) -> str:
    return f"runs/{record.run}/{REPORT}"


def _page(template: str, **values: Any) -> str:
    # An import map of data URLs lets the script be real modules, although the page is one file.
    modules = {
        f"nearfar/{file.name}": f"data:text/javascript;charset=utf-8,{quote(file.read_bytes())}"
        for file in (files("nearfar.report") / "page").iterdir()
        if file.name.endswith(".js")
    }
    styles = [dict(zip(("colour", "shape"), palette.style(n), strict=True)) for n in range(palette.STYLES)]
    return (
        _templates()
        .get_template(template)
        .render(
            modules=modules,
            plotly=_plotly,
            palette={
                "styles": styles,
                "ramp": palette.ramp(NO_VALUE),
                "missing": palette.MISSING,
                "dense": palette.DENSE,
                "diverging": palette.DIVERGING,
            },
            **values,
        )
    )


def _plotly() -> str:
    """plotly.js, as its Python package ships it. The package itself is not imported."""
    package = find_spec("plotly")
    assert package and package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("nearfar.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "command": command_of,
        "count": "{:,}".format,
        "decimals": scores.decimals,
        "duration": scores.duration,
        "interval": lambda ends: " to ".join(map(scores.decimals, ends)),
        "moment": lambda moment: f"{utc(moment):%Y-%m-%d %H:%M} UTC",
        "reference": reference,
        "settings": scores.settings,
        "shell": shlex.quote,
        "toml": study_file,
    }
    return environment
