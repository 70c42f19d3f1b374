"""The command that shows every item of a run in a browser."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearfar.cli import options
from nearfar.errors import BadInput, StoreError

if TYPE_CHECKING:
    from nearfar.dr_tasks.executor import Executor
    from nearfar.flows.study.model import Cluster
    from nearfar.report.atlas.site import Site


@click.command(short_help="Explore every item of a run in a browser.")
@click.argument("run", default="last")
@click.option(
    "-o", "--output", type=Path, metavar="FOLDER", help="Write a static site there, and serve nothing."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="Serve on this port. Default: a free one."
)
@click.option("--source", metavar="NAME", help="Of a run with several. Default: the first.")
@click.option("-m", "--map", "maps", multiple=True, metavar="NAME", help="Only this map; repeatable.")
@options.cluster
@options.as_json
def atlas(
    run: str,
    output: Path | None,
    port: int | None,
    source: str | None,
    maps: tuple[str, ...],
    as_json: bool,
    **cluster: Any,
) -> None:
    """Serve the atlas of RUN on loopback until Ctrl-C, or write it as a static site.

    Its tiles are built on the workers the first time, and kept in the store.
    """
    from nearfar.cli import printing
    from nearfar.flows.study.model import Cluster, validated
    from nearfar.report.atlas import server, site

    if output and port is not None:
        raise BadInput("-o writes a site and --port serves one. Give one of them.")
    asked, say = validated(Cluster, options.given(cluster)), printing.document if as_json else printing.facts
    if output:
        site.check_folder(output)
        with _site(asked, run, source, maps) as found:
            site.write_site(found, output)
        say({"atlas": str(output.resolve() / site.PAGE)})
        return
    with server.listen(port or 0) as socket, _site(asked, run, source, maps) as found:
        say({"atlas": f"http://{server.LOOPBACK}:{socket.getsockname()[1]}/"})
        with suppress(KeyboardInterrupt):
            server.server_of(found).run(sockets=[socket])


@contextmanager
def _site(asked: "Cluster", run: str, source_name: str | None, names: tuple[str, ...]) -> Iterator["Site"]:
    """While the block is open, `gc` spares its tiles."""
    from nearfar.flows.runtime.progress import Progress
    from nearfar.flows.session import workers_for
    from nearfar.flows.stages.tiles import chosen_maps, obtain_site
    from nearfar.report.text.scores import finished
    from nearfar.storage.core.chunks import METADATA
    from nearfar.storage.core.runs import find_run
    from nearfar.storage.core.store import Store

    store = Store.open(asked.store)
    record = find_run(store, run)
    source, maps = chosen_maps(record, source_name, names)
    if source_name is None and len(record.sources) > 1:
        click.echo(
            f"This is {source.name}, of {len(record.sources)} sources. --source names another.", err=True
        )
    if not names and len(maps) < (every := len(finished(record, source))):
        click.echo(f"These are {len(maps)} of its {every} maps. --map names others.", err=True)
    with ExitStack() as stack:
        with suppress(StoreError):  # a store that cannot be written still serves the tiles that it has
            store = stack.enter_context(Store.open(asked.store, create=True).pinning())
        with (
            Progress(shown=True) as progress,
            workers_for(asked) as workers,
        ):

            @contextmanager
            def builder(label: str) -> Iterator["Executor"]:
                began = time.monotonic()
                with progress.bar(label) as bar:
                    yield replace(workers.executor(store, f"runs/{record.run}/{METADATA}"), bar=bar)
                progress.finished(label, f"{time.monotonic() - began:.1f} s")

            found = obtain_site(store, record, source, maps, builder)
        yield found
