"""`nearfar store`."""

from dataclasses import asdict
from typing import Any

import click

from nearfar.cli import options
from nearfar.flows.study.model import Retention, parse_age, validated


@click.group()
def store() -> None:
    """Measure, verify or clean a store."""


@store.command()
@options.store
@options.as_json
def du(store: str | None, as_json: bool) -> None:
    """Show the size of each kind of artifact."""
    from nearfar.cli import printing
    from nearfar.storage.core.store import Store
    from nearfar.storage.core.upkeep import disk_usage

    kinds = disk_usage(Store.open(store))
    found = {"kinds": kinds, "bytes": sum(kind["bytes"] for kind in kinds.values())}
    printing.document(found) if as_json else printing.usage(found)


@store.command()
@options.store
@options.as_json
def verify(store: str | None, as_json: bool) -> int:
    """Read every chunk, name any that is missing or changed, and exit with 1 if there is one."""
    from nearfar.cli import printing
    from nearfar.storage.core import upkeep
    from nearfar.storage.core.store import Store

    checked, faults = upkeep.verify(Store.open(store))
    advice = (
        f"{len(faults)} faults. The next run that needs an artifact rebuilds it." if faults else "all intact."
    )
    if as_json:
        printing.document({"artifacts": checked, "faults": faults})
    else:
        printing.lines([*faults, f"{checked} artifacts: {advice}"])
    return int(bool(faults))


@store.command()
@options.options_of(Retention)
@click.option(
    "--distances",
    is_flag=True,
    help="Also remove stored distances, which are large and quick to compute again.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing.")
@options.store
@options.as_json
def gc(store: str | None, distances: bool, dry_run: bool, as_json: bool, **limits: Any) -> None:
    """Remove the runs that are past the given limits, and whatever no kept run needs.

    With both limits, a run must be past both. It is safe beside a running flow.
    """
    from nearfar.cli import printing
    from nearfar.storage.core.store import Store
    from nearfar.storage.core.upkeep import collect

    keep = validated(Retention, limits)
    age = parse_age(keep.older_than) if keep.older_than else None
    found = asdict(collect(Store.open(store), keep.keep_last, age, distances=distances, dry_run=dry_run))
    printing.document(found | {"dry_run": dry_run}) if as_json else printing.collected(found, dry_run)
