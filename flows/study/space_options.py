"""How a bank becomes a space."""

import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from nearfar.errors import unknown

# Named here as well as in dr_tasks, which `nearfar --help` must not load.
STEPS = ("log", "log1p", "z", "centre", "double-centre", "outliers")
METRICS = ("euclidean", "cosine", "correlation", "manhattan", "jaccard", "hamming", "precomputed")


class SpaceOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder: str = Field(
        "pixels",
        description="How images become vectors: pixels, hog, a timm or Hugging Face model, module:function.",
    )
    preprocess: list[str] = Field([], description=f"Steps, in order, from: {', '.join(STEPS)}.")
    metric: str | None = Field(
        None,
        description="euclidean, cosine, correlation, manhattan, jaccard or hamming. "
        "Default: euclidean; cosine for text.",
    )
    weights: str | None = Field(None, description="A file with a square matrix of weights for the pairs.")
    search: Literal["auto", "exact", "cells", "pynndescent"] = Field(
        "auto", description="How neighbours are searched."
    )

    @field_validator("preprocess", mode="before")
    @classmethod
    def _as_steps(cls, value: Any) -> Any:
        values = [value] if isinstance(value, str) else value
        if not isinstance(values, list | tuple):
            return values
        words = (word.strip().lower() for one in values for word in str(one).split(","))
        steps = [word.replace("center", "centre").replace("_", "-") for word in words if word]
        for step in steps:
            if step not in STEPS:
                raise unknown("preprocessing step", step, STEPS)
        return steps

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, value: str | None) -> str | None:
        if value is not None and value.lower() not in METRICS:
            raise unknown("metric", value, METRICS)
        return value and value.lower()

    @field_validator("weights", mode="before")
    @classmethod
    def _as_path(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value
