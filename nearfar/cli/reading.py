"""The commands that only read."""

from pathlib import Path

import click

from nearfar.cli import options
from nearfar.errors import BadInput


@click.command()
@click.argument("name", required=False)
@options.as_json
def methods(name: str | None, as_json: bool) -> None:
    """List the methods, or describe one with its parameters."""
    from nearfar.cli import printing
    from nearfar.dr_tasks.methods.registry import describe, find_method, method_names

    found = [describe(find_method(one)) for one in ([name] if name else method_names())]
    if as_json:
        printing.document(found[0] if name else found)
    else:
        printing.method(found[0]) if name else printing.methods(found)


@click.command()
@options.store
@options.as_json
def runs(store: str | None, as_json: bool) -> None:
    """List the stored runs."""
    from nearfar.cli import printing
    from nearfar.storage.core.runs import all_runs
    from nearfar.storage.core.store import Store

    found = [record.summary() for record in all_runs(Store.open(store))]
    printing.document(found) if as_json else printing.runs(found)


@click.command()
@click.argument("run", default="last")
@options.store
@options.as_json
def show(run: str, store: str | None, as_json: bool) -> None:
    """Show a run's results. RUN is an id, a prefix of one, or `last`."""
    from nearfar.cli import printing
    from nearfar.stored import open_store

    found = open_store(store).run(run).to_json()
    printing.document(found) if as_json else printing.comparison(found)


@click.command()
@click.argument("before", metavar="RUN")
@click.argument("after", metavar="RUN")
@options.store
@options.as_json
def diff(before: str, after: str, store: str | None, as_json: bool) -> None:
    """Show what changed between two runs, and how far each map moved."""
    from nearfar.cli import printing
    from nearfar.flows.stored.diff import differences
    from nearfar.stored import open_store

    stored = open_store(store)
    found = differences(stored.store, stored.run(before).record, stored.run(after).record)
    printing.document(found) if as_json else printing.changes(found)


@click.command()
@click.argument("run")
@click.option("-m", "--method", "name", metavar="NAME", help="The map, if the run has several.")
@click.option(
    "--data", is_flag=True, help="Write the rows that the maps were made from, after preprocessing."
)
@click.option(
    "-o", "--output", required=True, type=Path, metavar="FILE", help="A .npy, .csv or .parquet file."
)
@options.store
@options.as_json
def export(run: str, name: str | None, data: bool, output: Path, store: str | None, as_json: bool) -> None:
    """Write a map to a file. Tables carry ids and labels."""
    from nearfar.cli import printing
    from nearfar.flows.stored.export import export_data, export_map
    from nearfar.stored import open_store

    found = open_store(store).run(run)
    items = (export_data if data else export_map)(found.store, found.record, name, output)
    printing.written(output, items, [], as_json)


@click.command()
@click.argument("runs", nargs=-1, metavar="RUN...")
@click.option(
    "-o",
    "--output",
    type=Path,
    metavar="FILE",
    help="Where to write the page. Several runs: ./nearfar-runs.html.",
)
@click.option(
    "--figures",
    type=Path,
    metavar="FOLDER",
    help="Also write one run's figures (PNG, SVG, PDF) and table (CSV, LaTeX).",
)
@click.option(
    "--source", metavar="NAME", help="Only this source. The page goes to ./nearfar-runs.html, or -o."
)
@options.store
@options.as_json
def report(
    runs: tuple[str, ...],
    output: Path | None,
    figures: Path | None,
    source: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Write a run's report again, or a page that compares several runs.

    A study's name stands for all its runs.
    """
    from nearfar.cli import printing
    from nearfar.report.html.pages import save_page, write_report
    from nearfar.report.text.summary import narrowed
    from nearfar.storage.core.runs import find_runs
    from nearfar.storage.core.store import Store

    opened = Store.open(store)
    records = find_runs(opened, runs or ("last",))
    if figures and len(records) > 1:
        raise BadInput("--figures takes one run.")
    if output or source or len(records) > 1:
        records = narrowed(records, source) if source else records
        page = save_page(opened, records, output or Path("nearfar-runs.html"))
    else:
        page = write_report(opened, records[0])
    found: dict[str, object] = {"report": page}
    if figures:
        from nearfar.report.drawing.paper import save_figures

        saved = save_figures(opened, records[0], figures)
        found["figures"] = list(map(str, saved)) if as_json else f"{len(saved)} files in {figures}"
    printing.document(found) if as_json else printing.facts(found)


COMMANDS = (methods, runs, show, diff, export, report)
