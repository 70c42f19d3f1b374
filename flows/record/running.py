"""A run's record from its start to its report."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

from prefect import runtime

from nearfar import __version__
from nearfar.errors import StoreError
from nearfar.flows.record.conclusion import by_source, concluded, gathered
from nearfar.flows.record.events import announce
from nearfar.flows.record.publishing import publish
from nearfar.flows.references import MapReference, Reference
from nearfar.flows.study.model import Choice, Study, anchored, numbered
from nearfar.flows.study.variants import expanded, variants
from nearfar.notes import Note
from nearfar.storage.core.records import RunRecord, new_run
from nearfar.storage.core.runs import save_run
from nearfar.storage.core.segments import Map
from nearfar.storage.core.store import Store

LIBRARIES = "numpy scipy numba scikit-learn pynndescent openTSNE umap-learn jax zarr dask prefect"


def new_record(study: Study, command: str | None = None) -> RunRecord:
    record, folder = new_run(), Path.cwd()
    record.name, record.command, record.folder = study.name, command, str(folder)
    record.study = expanded(study, variants(study)).as_json()
    record.asked = anchored(study.model_copy(update={"recompute": []}), folder).as_json()
    record.versions, record.flow_run = dict(_versions()), runtime.flow_run.id
    return record


def study_of(references: Sequence[MapReference], name: str | None) -> Study:
    """The study that asks for what a user's own flow has made."""
    groups = by_source(references)
    names = numbered([own[0].stages[0].source for own in groups])
    sources, methods = [], []
    for called, own in zip(names, groups, strict=True):
        sources.append(own[0].source.model_copy(update={"name": called}))
        only = {"sources": [called]} if len(groups) > 1 else {}
        methods += [
            Choice(**one.choice | only) for one in own if isinstance(one, MapReference) and one.choice
        ]
    seeds = sorted({one.result.seed or 0 for one in references})
    first = references[0]
    return Study.model_construct(
        name=name, store=first.store, sources=sources, methods=methods, dims=first.result.dims, seeds=seeds
    )


@contextmanager
def running(store: Store, record: RunRecord, finished: Sequence[Reference] = ()) -> Iterator[Store]:
    """Hold the run open, and give its store. After an error the record keeps what is in `finished`."""
    with store.pinning(record.run) as pinned:
        save_run(pinned, record)
        try:
            yield pinned
        except BaseException as error:
            record = gathered(record, finished)
            record.status = "failed" if isinstance(error, Exception) else "interrupted"
            record.reason, record.finished = str(error) or None, datetime.now(UTC).isoformat()
            with suppress(StoreError):
                save_run(pinned, record)
            raise


def finish(store: Store, run: RunRecord, references: Sequence[Reference], on_workers: Map) -> RunRecord:
    """Conclude and save the run, with its report if it has maps."""
    record, report = concluded(store, run, references), None
    if any(isinstance(one, MapReference) for one in references):
        # Saved before the report is drawn, so that a crash there loses no result.
        save_run(store, record.model_copy(update={"status": "running"}))
        publish(record, report := _report(store, record, on_workers))
    save_run(store, record)
    announce(record, report)  # once the record is whole, since an automation may read it
    return record


def _report(store: Store, record: RunRecord, on_workers: Map) -> str | None:
    from nearfar.report.html.pages import write_report

    try:
        return write_report(store, record, on_workers)
    except Exception as error:
        text = (
            f"The report could not be written ({type(error).__name__}: {error}). "
            f"All results are stored; `nearfar report {record.run}` tries again."
        )
        record.warnings.append(Note("report-failed", text))
        record.status = "failed"
        record.reason = " ".join(filter(None, [record.reason, "The report could not be written."]))
        return None


@cache
def _versions() -> dict[str, str]:
    ours = {"nearfar": __version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in LIBRARIES.split()}
