"""What the commands print for a person. Each function takes the document that `--json` would print."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box, filesize
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nearfar.cli import summary, suspicions
from nearfar.scores import AREA, SCORES, TRUTH_SCORES

Document = dict[str, Any]

EACH_MAP_UP_TO, REMARKS = 64, 12  # maps of a study, and lines of each kind in a larger one

HEADINGS = {score.key: score.heading for score in (AREA, TRUTH_SCORES[0], *SCORES)}


def document(found: Any) -> None:
    print(json.dumps(found, indent=2, allow_nan=False))


def lines(texts: Iterable[str], style: str = "") -> None:
    for text in texts:
        _console().print(_plain(text, style), soft_wrap=True)


def comparison(run: Document) -> None:
    brief = bool(run["groups"]) and (
        len(run["results"]) > EACH_MAP_UP_TO or len(run["sources"]) > summary.CASES
    )
    if not brief:
        _each_map(run)
    tables(summary.blocks(run, every_case=brief))
    tables(map(suspicions.spaces, run["spaces"][: summary.CASES]))
    unfinished = [
        f"{one['name']} {one['status']}: {one['reason']}" for one in run["results"] if one["status"] != "done"
    ]
    lines(_first(unfinished) if brief else unfinished, "red")
    _remarks({kind: _first(run[kind]) for kind in ("notes", "warnings")} if brief else run)
    if run["status"] != "done":
        lines([f"The run's status is {run['status']}. {run['reason'] or ''}"], "red")
    lines([f"Run: {run['run']}", *([f"Report: {run['report']}"] if run["report"] else [])])


def tables(blocks: Iterable[summary.Block]) -> None:
    for block in blocks:
        lines(["", block.title], "bold")
        if block.rows:
            _table(block.headings, block.rows, block.numbers_from)
        lines(filter(None, [block.legend]), "dim")


def _first(texts: list[str]) -> list[str]:
    if len(texts) <= REMARKS:
        return texts
    return [*texts[:REMARKS], f"And {len(texts) - REMARKS} more, which --json gives."]


def _each_map(run: Document) -> None:
    """One table for each source, since scores of different spaces do not compare."""
    for source in run["sources"]:
        features = f" of {source['features']} features" if source["features"] else ""
        lines(
            ["", f"{source['name']}: {source['items']} items{features}, {source['metric']} distance"], "bold"
        )
        done = [one for one in run["results"] if one["source"] == source["name"] and one["status"] == "done"]
        done.sort(key=lambda one: -one["scores"]["rnx_auc"])
        shown = [name for name in HEADINGS if any(one["scores"].get(name) is not None for one in done)]
        rows = [
            [
                one["name"] + (f" ({one['form']})" if one["form"] != "exact" else ""),
                *(
                    _number(one["scores"].get(name)) + ("~" if name in one["intervals"] else "")
                    for name in shown
                ),
                "reused" if one["reused"] else "" if one["seconds"] is None else f"{one['seconds']:.1f} s",
            ]
            for one in done
        ]
        if rows:
            _table(["Map", *(HEADINGS[name] for name in shown), "Fit"], rows, numbers_from=1)
            lines(_legend(done), "dim")
        lines(suspicions.of_source(source, done))


def _legend(done: list[Document]) -> list[str]:
    legend = ["Ranked by R_NX area: 1 is perfect, 0 is chance. For stress and Procrustes, lower is better."]
    if any(one["method"] == "rankfit" for one in done):
        legend.append("rankfit optimises that area itself, so judge it by the other scores too.")
    if (accuracy := done[0]["scores"].get("data_label_accuracy")) is not None:
        legend.append(
            f"Labels: the accuracy of 10 neighbours' vote in the map; in the data it is {accuracy:.3f}."
        )
    if "truth_rnx_auc" in done[0]["scores"]:
        legend.append("To truth: the R_NX area against the generator's clean coordinates.")
    if reaches := [(high - low) / 2 for one in done for low, high in one["intervals"].values()]:
        legend.append(f"~ is estimated from a sample, to within {max(reaches):.4f} at 95%.")
    return legend


def plan(found: Document) -> None:
    lines([f"Plan for {found['workers']} workers of {_size(found['memory'])} each. Nothing was stored."])
    for source in found["sources"]:
        features = f" of {source['features']} features" if source["features"] else ""
        lines(["", f"{source['name']}: {source['items']} items{features}"], "bold")
        tasks = source["tasks"]
        rows = [
            [
                one["task"],
                one["action"],
                one["detail"],
                _size(one["memory"]),
                _size(one["disk"]),
                _about(one["seconds"]),
            ]
            for one in tasks
        ]
        _table(["Task", "Action", "How", "Memory", "Disk", "Core time"], rows, numbers_from=3)
        lines([f"New on disk: {_size(sum(one['disk'] or 0 for one in tasks)) or 'nothing'}, and the report."])
        _remarks(source)
    if total := _about(found["estimated_seconds"]):
        text = "A rough estimate from sizes alone, without start-up, compilation, an encoder and the report."
        lines(["", f"Estimated time on these workers: {total}. {text}"])


def _about(seconds: float | None) -> str:
    """One significant digit, which is all that an estimate has."""
    from nearfar.flows.runtime.progress import duration

    if not seconds:
        return ""
    unit = 3600 if seconds >= 3600 else 60 if seconds >= 60 else 1
    return "<1 s" if seconds < 1 else f"~{duration(float(f'{seconds / unit:.1g}') * unit)}"


def facts(found: Document) -> None:
    lines(
        f"{name}: {value}"
        for name, value in found.items()
        if value is not None and name not in ("warnings", "notes")
    )
    _remarks(found)


def written(path: Path, items: int, warnings: list[str], as_json: bool) -> None:
    if as_json:
        document({"output": str(path.resolve()), "items": items, "warnings": warnings})
    else:
        _remarks({"warnings": warnings})
        lines([f"Wrote {items} items to {path}."])


def methods(found: list[Document]) -> None:
    _table(["Method", "What it does"], [[one["name"], one["summary"]] for one in found])
    lines(["`nearfar methods NAME` gives a method's parameters and forms."], "dim")


def method(found: Document) -> None:
    lines([f"{found['name']}: {found['summary']}"], "bold")
    rows = [
        [name, json.dumps(one["default"]), one["description"] or ""] for name, one in found["params"].items()
    ]
    _table(["Parameter", "Default", "Meaning"], rows)
    forms = [
        f"{one['name']} up to {one['up_to']} items" if one["up_to"] else one["name"] for one in found["forms"]
    ]
    lines([f"Forms: {', then '.join(forms)}.", f"Needs: {', '.join(found['needs']) or 'nothing'}."])
    if found["requires"]:
        lines([f"Packages: {', '.join(found['requires'])}."])


def runs(found: list[Document]) -> None:
    rows = [
        [one["run"], one["name"] or "", one["status"], ", ".join(one["sources"]), ", ".join(one["maps"])]
        for one in found
    ]
    _table(["Run", "Study", "Status", "Sources", "Maps"], rows)


def changes(found: Document) -> None:
    lines([f"From {found['runs'][0]} to {found['runs'][1]}"], "bold")
    _remarks(found)
    for data in found["data"]:
        counts = [
            f"{data[kind]} {kind} ({', '.join(ids[:3])}{', ...' if data[kind] > 3 else ''})"
            for kind, ids in data["examples"].items()
        ]
        lines([f"Data of {data['source']}: {'; '.join(counts) or 'the same items'}."])
        lines(f"  {text}" for text in _arrows(data["options"]))
        if drift := data["drift"]:
            lines([f"  {suspicions.drift(drift)}"], "yellow" if drift["drifted"] else "")
        if not data["same_space"]:
            lines(["  The space changed, and scores are relative to it."], "yellow")
    lines([f"Versions: {', '.join(_arrows(found['versions'])) or 'the same'}."])
    lines(f"Maps {kind}: {', '.join(found[kind])}." for kind in ("removed", "added") if found[kind])
    lines(f"{one['name']}: {', '.join(_arrows(one['params']))}." for one in found["results"] if one["params"])
    shown = [name for name in HEADINGS if any(name in one["scores"] for one in found["results"])]
    rows = [
        [
            one["name"],
            *(_change(*one["scores"].get(name, (None, None))) for name in shown),
            _number(one["movement"]),
        ]
        for one in found["results"]
    ]
    if rows:
        _table(["Map", *(HEADINGS[name] for name in shown), "Moved"], rows, numbers_from=1)
        lines(
            ["Changes of score. Moved, after Procrustes alignment: 0 is the same picture, 1 unrelated."],
            "dim",
        )
    lines(suspicions.new_scores(found["results"]))
    for one in found["results"]:
        if one["novel_at"]:
            place = ", ".join(f"{value:.3g}" for value in one["novel_at"])
            lines([f"On {one['name']}, the items like nothing earlier lie round ({place})."])


def usage(found: Document) -> None:
    rows = [
        [kind, "" if kind == "work" else str(one["count"]), _size(one["bytes"])]
        for kind, one in found["kinds"].items()
    ]
    _table(["Kind", "Count", "Size"], [*rows, ["total", "", _size(found["bytes"])]], numbers_from=1)


def collected(found: Document, dry_run: bool) -> None:
    lines([*(f"runs/{run}" for run in found["runs"]), *found["artifacts"]] if dry_run else [])
    counts = f"{len(found['runs'])} runs and {len(found['artifacts'])} artifacts"
    lines([f"{'Would remove' if dry_run else 'Removed'} {counts}, {filesize.decimal(found['bytes'])}."])


def _remarks(found: Document) -> None:
    lines((f"Note: {note}" for note in found.get("notes", [])), "dim")
    lines((f"Warning: {warning}" for warning in found.get("warnings", [])), "yellow")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for at, heading in enumerate(headings):
        number = numbers_from is not None and at >= numbers_from
        table.add_column(heading, justify="right" if number else "left", no_wrap=number, overflow="fold")
    for row in rows:
        table.add_row(*map(_plain, row))
    _console().print(table)


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 120, highlight=False)


def _plain(text: str, style: str = "") -> Text:
    """Names come from users' files, and must not steer the terminal."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text), style=style)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _change(before: float | None, after: float | None) -> str:
    return "" if before is None or after is None else f"{after - before:+.3f}"


def _arrows(changed: dict[str, list[Any]]) -> list[str]:
    return [f"{name} {before} -> {after}" for name, (before, after) in changed.items()]


def _size(size: int | None) -> str:
    return filesize.decimal(size) if size else ""
