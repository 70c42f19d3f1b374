"""Which source to read, and how."""

import json
import os
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from nearfar.errors import BadInput

LARGEST_SIDE = 4096
# The options that only some sources can obey.
PARTICULAR = ("input", "label", "drop", "variable", "missing", "header", "decimal", "edges")
FROM_ENVIRONMENT = "env:"
# The storage options of s3fs, gcsfs and adlfs that hold a secret, and the values of `token` that do not.
SECRET = re.compile(r"secret|token|password|credential|connection_string|(^|[._])key(_id)?$", re.IGNORECASE)
TOKEN_METHODS = ("anon", "google_default", "cache", "cloud", "browser")


class Reading(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    path: str = Field(description="A file, folder, glob, URL, stored bank or named set.")
    limit: int | None = Field(None, ge=1, description="Take the first N items.")
    sample: int | None = Field(None, ge=1, description="Take a seeded sample of N items.")
    label: str | None = Field(
        None, description="The labels: a column (by name, or by number from 1), a variable or a file."
    )
    drop: list[str] = Field([], description="A column that is not a feature, by name or by number from 1.")
    input: Literal["features", "dissimilarity", "similarity", "graph", "neighbours", "text"] = Field(
        "features", description="What the source holds."
    )
    size: str | None = Field(None, description="Bring images to this size, as WIDTHxHEIGHT.")
    strict: bool = Field(False, description="Refuse unreadable items, instead of skipping them.")
    variable: str | None = Field(
        None, description="The array, the sheet, or the column of texts, images or edge values to read."
    )
    missing: Literal["refuse", "drop", "impute"] = Field(
        "refuse", description="For gaps in a table: refuse, drop the row, or impute the column's median."
    )
    header: Literal["auto", "yes", "no"] = Field(
        "auto", description="Whether a table's first row names its columns."
    )
    decimal: Literal["auto", "point", "comma"] = Field("auto", description="A table's decimal mark.")
    edges: Literal["auto", "hops", "lengths", "strengths"] = Field(
        "auto", description="Count a graph's edges as 1 each, as their values, or as 1 over their values."
    )
    storage_options: list[str] = Field(
        [], description="KEY=VALUE for fsspec, such as endpoint_url=URL. Give a secret as KEY=env:NAME."
    )

    @field_validator("path", "label", "variable", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return str(value) if isinstance(value, int) else value

    @field_validator("drop", mode="before")
    @classmethod
    def _as_texts(cls, value: Any) -> Any:
        values = [value] if isinstance(value, str | int) else value
        return [str(one) for one in values] if isinstance(values, list | tuple) else values

    @field_validator("storage_options", mode="before")
    @classmethod
    def _without_secrets(cls, value: Any) -> Any:
        """The options are kept in run records and in Prefect's database."""
        options = (
            _flattened(value) if isinstance(value, dict) else [value] if isinstance(value, str) else value
        )
        for option in options if isinstance(options, list | tuple) else ():
            key, equals, text = str(option).partition("=")
            if not key or not equals:
                raise ValueError("a storage option is KEY=VALUE, such as anon=true")
            if text.startswith("{"):
                raise ValueError(f"give each part of {key} on its own, as {key}.NAME=VALUE")
            secret = SECRET.search(key) or re.match(r"\w+://[^/]*:[^/]*@", text)  # a URL with a password
            if secret and not text.startswith(FROM_ENVIRONMENT) and text not in TOKEN_METHODS:
                raise ValueError(
                    f"{key} is a secret, and options are recorded with the run. Put it in an environment "
                    f"variable, and give {key}={FROM_ENVIRONMENT}NAME"
                )
        return options

    @field_validator("size", mode="before")
    @classmethod
    def _as_size(cls, value: Any) -> str | None:
        if value is None:
            return None
        match = re.fullmatch(r"\s*(\d+)\s*(?:[xX\u00d7]\s*(\d+))?\s*", str(value))
        sides = [int(match[1]), int(match[2] or match[1])] if match else [0]
        if min(sides) < 1 or max(sides) > LARGEST_SIDE:
            raise ValueError(f"a size is WIDTHxHEIGHT, such as 64x48, with sides of 1 to {LARGEST_SIDE}")
        return f"{sides[0]}x{sides[1]}"

    @model_validator(mode="after")
    def _one_selection(self) -> "Reading":
        if self.limit and self.sample:
            raise ValueError("give limit or sample, not both")
        return self

    def only(self, source: str, *usable: str, inputs: tuple[str, ...] = ()) -> None:
        """Refuse an option that would be ignored.

        `source` says what it is: "a.npy, which is an array". `inputs`: the values of `input` that it obeys.
        """
        for name in PARTICULAR:
            value = getattr(self, name)
            if name in usable or value == Reading.model_fields[name].default:
                continue
            if name == "input" and value in inputs:
                continue
            if name == "label":
                raise BadInput(f"There is no file {value}, and no column of that name in {source}.")
            given = f"--{name} {value[0] if name == 'drop' else value}"
            raise BadInput(f"{given} does not apply to {source}.")


def _flattened(options: dict[str, Any], prefix: str = "") -> list[str]:
    found = []
    for key, value in options.items():
        if isinstance(value, dict):
            found += _flattened(value, f"{prefix}{key}.")
        else:
            found.append(f"{prefix}{key}={value if isinstance(value, str) else json.dumps(value)}")
    return found
