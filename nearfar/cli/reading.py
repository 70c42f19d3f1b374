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
    from nearfar.dr_tasks.methods.catalogue import descriptions

    found = descriptions(name)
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
    """Show what changed between two runs, whether the data drifted, and how far each map moved."""
    from nearfar.cli import printing
    from nearfar.flows.stored.diff import differences
    from nearfar.stored import open_store

    stored = open_store(store)
    one, other = stored.run(before), stored.run(after)
    if one.id == other.id and "last" in (before, after):
        raise BadInput(
            f"`last` is {one.id}, the newest run with results, so that run would be compared with itself. "
            "Name another; `nearfar runs` lists them."
        )
    found = differences(stored.store, one.record, other.record)
    printing.document(found) if as_json else printing.changes(found)


@click.command()
@click.argument("run", default="last")
@click.option("--source", metavar="NAME", help="Only this source.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write all items to a .csv or .parquet file.")
@click.option("--flagged", is_flag=True, help="With -o: write only the flagged items.")
@options.store
@options.as_json
def findings(
    run: str, source: str | None, output: Path | None, flagged: bool, store: str | None, as_json: bool
) -> None:
    """List the suspect items: doubtful labels, near-copies, and items like no others."""
    from nearfar.cli import printing, suspicions
    from nearfar.flows.stored import tables
    from nearfar.flows.stored.export import write_table
    from nearfar.flows.stored.findings import sources_named
    from nearfar.stored import open_store

    found = open_store(store).run(run)
    sources = sources_named(found.record, source)
    if output:
        printing.written(
            output, write_table(output, tables.findings_blocks(found.store, sources, flagged)), [], as_json
        )
        return
    listed = {"run": found.id, "sources": [tables.SourceItems(found.store, one).listing() for one in sources]}
    printing.document(listed) if as_json else printing.tables(suspicions.listing(listed))


@click.command()
@click.argument("run")
@click.option("-m", "--method", "name", metavar="NAME", help="The map, if the run has several.")
@click.option("--all", "every", is_flag=True, help="Write all the maps, with a column `map`. So does -m all.")
@click.option(
    "--details", is_flag=True, help="Add the source's own columns, each item's quality and the findings."
)
@click.option(
    "--data", is_flag=True, help="Write the rows that the maps were made from, after preprocessing."
)
@click.option("--vectors", is_flag=True, help="With --data: write the rows as one column, `vector`.")
@click.option(
    "-o", "--output", required=True, type=Path, metavar="FILE", help="A .npy, .csv or .parquet file."
)
@options.store
@options.as_json
def export(
    run: str,
    name: str | None,
    every: bool,
    details: bool,
    data: bool,
    vectors: bool,
    output: Path,
    store: str | None,
    as_json: bool,
) -> None:
    """Write a map to a file. Tables carry ids and labels."""
    from nearfar.cli import printing
    from nearfar.flows.stored.export import export_data, export_map, export_maps
    from nearfar.stored import open_store

    if every and (name or data):
        raise BadInput("--all writes every map, so it cannot go with -m or --data.")
    if vectors and not data:
        raise BadInput("--vectors goes with --data.")
    found = open_store(store).run(run)
    if data:
        items = export_data(found.store, found.record, name, output, details, vectors)
    elif every or (name == "all" and all(result.name != name for result in found.record.results)):
        items = export_maps(found.store, found.record, output, details)
    else:
        items = export_map(found.store, found.record, name, output, details)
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


COMMANDS = (methods, runs, show, diff, findings, export, report)
