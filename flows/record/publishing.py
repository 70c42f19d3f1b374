"""What a run shows in Prefect's UI."""

import re
from pathlib import Path

from prefect.artifacts import create_link_artifact, create_table_artifact

from nearfar.storage.core.records import RunRecord

ROWS = 500


def publish(record: RunRecord, report: str | None) -> None:
    """Keyed by the study's name, so that the UI lists each as versions over time."""
    key = re.sub(r"[^a-z0-9]+", "-", (record.name or "nearfar").lower()).strip("-") or "nearfar"
    table = [
        {"name": result.name, "status": result.status}
        | {name: None if value is None else round(value, 4) for name, value in result.scores.items()}
        for result in record.results
    ]
    description = f"Scores of run {record.run}"
    if len(table) > ROWS:
        description += f": the first {ROWS} of {len(table)} maps"
    create_table_artifact(table[:ROWS], key=f"{key}-scores", description=description)
    if report is None:
        return
    link = report if "://" in report else Path(report).as_uri()
    create_link_artifact(link, link_text=f"Report of run {record.run}", key=f"{key}-report")
