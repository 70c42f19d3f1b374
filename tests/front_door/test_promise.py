"""A program that was written against release 0.1.0 keeps working.

release-0.1.0.json holds what these functions gave under that release.
"""

import inspect
import json
from pathlib import Path

import click
import numpy as np
from click.testing import CliRunner

import nearfar

RUN = "id status warnings report scores summary results coordinates items curves place to_json"
RELEASED = Path(__file__).with_name("release-0.1.0.json")


def signatures(run):
    """Each argument, with its place and default."""
    from nearfar.flows.flow import run_study
    from nearfar.report import figures

    functions = {
        name: getattr(nearfar, name) for name in ("assess", "compare", "embed", "open_store", "Reducer")
    }
    functions |= {f"run.{name}": getattr(run, name) for name in RUN.split()}
    functions |= {
        f"store.{name}": getattr(nearfar.open_store(run.store.files.url), name)
        for name in ("run", "runs", "scores")
    }
    functions |= {name: value for name, value in vars(figures).items() if name.startswith("plot_")}
    for name, function in (functions | {"run_study": run_study.fn}).items():
        yield name
        for at, one in enumerate(
            inspect.signature(function).parameters.values() if callable(function) else ()
        ):
            default = "" if one.default is one.empty else f"={one.default!r}"
            place = f"{at}: " if one.kind is one.POSITIONAL_OR_KEYWORD else ""
            yield f"{name}({place}{'**' if one.kind is one.VAR_KEYWORD else one.name}{default})"


def flags(command, name="nearfar"):
    yield name
    for option in command.params:
        yield from (f"{name} {flag}" for flag in option.opts if flag.startswith("-"))
        yield from (f"{name} {option.opts[-1]} {choice}" for choice in getattr(option.type, "choices", ()))
    context = click.Context(command)
    for own in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from flags(command.get_command(context, own), f"{name} {own}")


def fields(value, path):
    yield path
    if isinstance(value, dict) and not path.endswith(("versions", "rankings")):
        for key, own in value.items():
            yield from fields(own, f"{path}.{key}")
    for own in value if isinstance(value, list) else ():
        yield from fields(own, path)


def surface(cli, compare, folder):
    x = np.random.default_rng(0).normal(size=(40, 4))
    np.save(folder / "x.npy", x)
    first = compare(folder / "x.npy", "pca", limit=30)
    run = compare(folder / "x.npy", ["pca", "random"], label=np.arange(40) % 2, seed=[0, 1], name="kept")
    found = [*signatures(run), *flags(cli), *fields(run.to_json(), "show")]
    frames = {
        "scores": run.scores,
        "summary": run.summary,
        "items": run.items("pca"),
        "curves": run.curves("pca"),
    }
    found += [f"{name}[{column}]" for name, frame in frames.items() for column in frame]
    assessment = nearfar.assess(x, x[:, :2])
    found += [
        f"assessment.{name}"
        for name in ("scores", "intervals", "q_nx", "r_nx", "b_nx", "item_auc", "queries")
        if hasattr(assessment, name)
    ]
    for words in (
        "runs",
        "store du",
        "store verify",
        "store gc --dry-run",
        f"diff {first.id} {run.id}",
        "compare digits --limit 30 -m pca --dry-run",
    ):
        done = CliRunner().invoke(
            cli, [*words.split(), "--json", "--store", run.store.files.url], standalone_mode=False
        )
        found += fields(
            json.loads(done.stdout), " ".join(words.split()[: 2 if words.startswith("store") else 1])
        )
    return sorted(set(found))


def test_every_name_flag_and_field_of_the_release_is_still_there(compare, tmp_path):
    from nearfar.cli.main import nearfar as cli

    assert set(json.loads(RELEASED.read_text())["surface"]) - set(surface(cli, compare, tmp_path)) == set()


def test_every_method_of_the_release_takes_its_parameters_and_forms():
    from nearfar.dr_tasks.methods.recipe import parse_params
    from nearfar.dr_tasks.methods.registry import find_method

    for name, released in json.loads(RELEASED.read_text())["methods"].items():
        for form in released["forms"]:
            parse_params(find_method(name), released["params"] | {"form": form})
