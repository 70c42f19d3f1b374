"""Command-line options, derived from the fields of the study's models."""

import re
import types
from collections.abc import Callable, Iterable
from typing import Any, Literal, Union, get_args, get_origin

import click
from pydantic import BaseModel

from nearfar.flows.study.model import Cluster, Source, Study
from nearfar.storage.reading import Reading

Decorator = Callable[[Any], Any]

PLACEHOLDERS = {
    "label": "COLUMN|FILE",
    "drop": "COLUMN",
    "size": "WxH",
    "preprocess": "STEP,...",
    "store": "PATH|URL",
    "scheduler": "ADDRESS",
    "memory": "SIZE",
    "wait": "TIME",
    "recompute": "METHOD",
    "weights": "FILE",
    "older_than": "AGE",
}


def options_of(model: type[BaseModel], *names: str) -> Decorator:
    """An option for each named field; by default for all that have a description."""
    names = names or tuple(
        name for name, field in model.model_fields.items() if field.description and name != "path"
    )
    return together(_option(model, name) for name in names)


def together(decorators: Iterable[Decorator]) -> Decorator:
    listed = list(decorators)

    def apply(command: Any) -> Any:
        for decorator in reversed(listed):
            command = decorator(command)
        return command

    return apply


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the user typed, so that the models' own defaults hold for the rest."""
    typed = {name: value for name, value in options.items() if value not in (None, ()) and value is not False}
    if "recompute" in typed:
        typed["recompute"] = split_methods(typed["recompute"])
    return {name: list(value) if isinstance(value, tuple) else value for name, value in typed.items()}


def split_methods(typed: Iterable[str]) -> list[str]:
    """`pca,tsne:perplexity=8,form=tiled` is two methods: a comma starts one unless a setting follows it."""
    found: list[str] = []
    for text in typed:
        first, *others = re.split(r",(?![^\[]*\])", text)
        found.append(first)
        for piece in filter(str.strip, others):
            has_settings = re.match(r"\s*([\w.-]+=[^:=]+:)?[^:=]+:[^:]*=", found[-1])
            if has_settings and not re.match(r"\s*[A-Za-z][\w.-]*\s*(:|$)", piece):
                found[-1] += f",{piece}"
            else:
                found.append(piece.strip())
    return found


def _option(model: type[BaseModel], name: str) -> Decorator:
    field, flag = model.model_fields[name], f"--{name.replace('_', '-')}"
    kind: Any = field.annotation
    if get_origin(kind) in (Union, types.UnionType):
        kind = get_args(kind)[0]
    if kind is bool:
        return click.option(flag, is_flag=True, help=field.description)
    text = f"{field.description} Default: {field.default}." if field.default else field.description
    if get_origin(kind) is Literal:
        return click.option(flag, type=click.Choice(get_args(kind), case_sensitive=False), help=text)
    return click.option(
        flag,
        type=kind if kind in (int, float) else str,
        multiple=get_origin(kind) is list,
        metavar=PLACEHOLDERS.get(name, "N" if kind is int else "NAME"),
        help=text,
    )


as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else, on standard output."
)
dry_run = click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing.")
seed = click.option(
    "--seed",
    type=int,
    multiple=True,
    metavar="N",
    help="Of the fits and of --sample; repeatable. Default: 0.",
)
store = options_of(Cluster, "store")
cluster = options_of(Cluster)
reading = options_of(Reading)
source = options_of(
    Source,
    *(
        name
        for name, field in Source.model_fields.items()
        if field.description and name not in ("path", "name")
    ),
)
fitting = options_of(Study, "exact", "recompute")
