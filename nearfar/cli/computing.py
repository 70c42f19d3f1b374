"""The commands that compute."""

import gc
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from nearfar.cli import options
from nearfar.cli.options import given
from nearfar.errors import BadInput
from nearfar.flows.study.arguments import study_from
from nearfar.flows.study.model import Study, WrongChoice, load_study, validated

GC_THRESHOLD = gc.get_threshold()


@click.command(short_help="Map SOURCE with several methods, score the maps, and write a report.")
@click.argument("source")
@click.option(
    "-m",
    "--method",
    "methods",
    multiple=True,
    metavar="NAME[:key=value,...]",
    help="A method; repeatable, or several with commas. Also `all`, or NAME=module:function. "
    "Default: pca, mds, som, tsne, rankfit.",
)
@click.option(
    "--embedding", multiple=True, metavar="NAME=FILE", help="A map made elsewhere, to score as well."
)
@options.options_of(Study, "dims")
@options.seed
@options.source
@options.fitting
@options.cluster
@options.dry_run
@options.as_json
def compare(
    source: str,
    methods: tuple[str, ...],
    embedding: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    **rest: Any,
) -> int:
    """Map SOURCE with several methods, score the maps, store all, and write a report.

    SOURCE is a file, folder, URL, stored bank, or a name: digits, mnist, fashion-mnist, coil-20,
    coil-100, thyroid, glass, fish; or a generator, such as swiss-roll:n=3000, sphere, clusters,
    gaussian, cube, manifold:dim=100,noise=0.5.
    """
    embeddings = {
        name: file for name, _, file in (text.partition("=") for text in embedding) if name and file
    }
    if len(embeddings) != len(embedding):
        raise BadInput("Give each --embedding as NAME=FILE, with a name of its own.")
    return _carry_out(
        study_from(source, options.split_methods(methods), given(rest) | {"embeddings": embeddings})[0],
        dry_run,
        as_json,
    )


@click.command(short_help="Run a study: several sources, sweeps, seeds and tuning.")
@click.argument("study", metavar="STUDY.toml")
@click.option("--quick", is_flag=True, help="Run the study's small form, its [quick] table.")
@options.fitting
@options.cluster
@options.dry_run
@options.as_json
def run(study: str, quick: bool, dry_run: bool, as_json: bool, **rest: Any) -> int:
    """Run a study: several sources, sweeps, seeds and tuning.

    In place of a file, name a packaged study: de-vel, dimension, lee-verleysen.
    """
    with _placed(f"{study}: quick" if quick else study):
        return _carry_out(_overridden(study, rest, quick), dry_run, as_json)


@click.command()
@click.argument("study", metavar="STUDY.toml")
@click.option("--cron", required=True, metavar="EXPR", help='When to run, such as "0 3 * * *".')
@click.option(
    "--timezone", metavar="NAME", help="Of the cron expression, such as Europe/Paris. Default: UTC."
)
@click.option(
    "--work-pool",
    metavar="NAME",
    help="Register on this work pool of the server at PREFECT_API_URL, and exit.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="Of Prefect's UI, on loopback. Default: any free one.",
)
@options.cluster
def schedule(
    study: str, cron: str, timezone: str | None, work_pool: str | None, port: int, **rest: Any
) -> None:
    """Run a study on a schedule, as a Prefect deployment."""
    from nearfar.flows.schedule import schedule as deploy

    asked = _overridden(study, rest)
    named = asked.model_copy(update={"name": asked.name or Path(study).stem})
    with _placed(study):
        deploy(named, cron, timezone, work_pool, port, click.echo)


_one_stage = options.together(
    [click.argument("source"), options.seed, options.source, options.cluster, options.as_json]
)


@click.command()
@_one_stage
def ingest(source: str, as_json: bool, **rest: Any) -> None:
    """Read SOURCE into a stored bank."""
    _stage("ingest", source, rest, as_json)


@click.command()
@click.option(
    "-k",
    "--k",
    type=click.IntRange(1),
    default=15,
    metavar="N",
    help="Neighbours of each item, at least. Default: 15.",
)
@_one_stage
def neighbours(source: str, k: int, as_json: bool, **rest: Any) -> None:
    """Store the neighbour graph of SOURCE, with its recall."""
    _stage("neighbours", source, rest, as_json, k)


@click.command()
@_one_stage
def distances(source: str, as_json: bool, **rest: Any) -> None:
    """Store all pair distances of SOURCE, at any size."""
    _stage("distances", source, rest, as_json)


@click.command()
@click.argument("run")
@click.argument("source")
@click.option("-m", "--method", "name", metavar="NAME", help="The map, if the run has several.")
@click.option(
    "-o", "--output", required=True, type=Path, metavar="FILE", help="A .npy, .csv or .parquet file."
)
@click.option("--details", is_flag=True, help="Add the source's own columns, and each item's strangeness.")
@options.reading
@options.store
@options.as_json
def place(
    run: str,
    source: str,
    name: str | None,
    output: Path,
    details: bool,
    store: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Put the new items of SOURCE on a stored map, which does not move."""
    from nearfar.cli import printing
    from nearfar.flows.stored.export import check_table, write_table
    from nearfar.flows.stored.place import place_source
    from nearfar.storage.exports import check_target, export_rows
    from nearfar.stored import open_store

    check_table(output) if details else check_target(output)
    found = open_store(store).run(run)
    placed = place_source(found.store, found.record, name, {"path": source, **given(rest)})
    if details:
        write_table(output, iter([placed.table()]))
    else:
        export_rows(output, placed.coordinates, placed.ids, placed.labels)
    printing.written(output, len(placed.ids), placed.warnings, as_json)


@contextmanager
def _placed(file: str) -> Iterator[None]:
    try:
        yield
    except WrongChoice as error:
        raise BadInput(f"{file}: methods #{error.at + 1}: {error}") from None


def _overridden(path: str, typed: dict[str, Any], quick: bool = False) -> Study:
    values, changes = load_study(path, quick).as_json(), given(typed)
    local = {"workers", "cores", "memory"}
    replaced = local if "scheduler" in changes else {"scheduler"} if local & changes.keys() else set()
    return validated(Study, {key: value for key, value in values.items() if key not in replaced} | changes)


def _command() -> str:
    return shlex.join(["nearfar", *(word for word in sys.argv[1:] if word != "--json")])


def _launch(study: Study, **options: Any) -> Any:
    """The first seconds are imports, a fifth of whose time would go into looking for garbage."""
    usual = threading.Timer(10, gc.set_threshold, GC_THRESHOLD)
    usual.daemon = True
    usual.start()
    gc.set_threshold(100_000)
    from nearfar.flows.launch import launch

    return launch(study, command=_command(), shown=True, **options)


def _carry_out(study: Study, only_plan: bool, as_json: bool) -> int:
    from nearfar.cli import printing

    if only_plan:
        from nearfar.flows.planning.dry_run import dry_run

        plan = dry_run(study)
        printing.document(plan) if as_json else printing.plan(plan)
        return int(any(task["action"] == "refused" for source in plan["sources"] for task in source["tasks"]))
    launched = _launch(study)
    from nearfar.stored import Run

    found = Run(*launched)
    printing.document(found.to_json()) if as_json else printing.comparison(found.to_json())
    return int(found.status != "done")


def _stage(stage: str, source: str, typed: dict[str, Any], as_json: bool, k: int = 15) -> None:
    from nearfar.cli import printing

    store, record = _launch(study_from(source, None, given(typed))[0], stage=stage, k=k)
    (made,) = record.sources
    facts = made.model_dump(include={"items", "features", "metric", "bank", "space"})
    if stage == "neighbours":
        attrs = store.get(str(made.graph)).attrs
        facts |= {"graph": made.graph} | {name: attrs[name] for name in ("k", "exact", "recall")}
    elif stage == "distances":
        facts |= {"distances": made.distances}
    facts |= {"reused": all(one.reused for one in record.stages), "run": record.run, "store": store.files.url}
    facts |= {"warnings": record.warnings, "notes": record.notes}
    printing.document(facts | record.model_dump(include={"stages"})) if as_json else printing.facts(facts)


COMMANDS = (compare, run, schedule, ingest, neighbours, distances, place)
