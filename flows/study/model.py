"""The study: the one model that the command line, a study file and `nearfar.compare` fill in."""

import itertools
import json
import math
import os
import re
import reprlib
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from nearfar.errors import BadInput, unknown
from nearfar.flows.study.space_options import SpaceOptions
from nearfar.scores import SCORES, TRUTH_SCORES
from nearfar.storage.reading import Reading

# The scores of which more is better, so that a floor makes sense.
FLOORED = tuple(score.key for score in SCORES if score.higher_is_better)
if TYPE_CHECKING:
    Floors = dict[str, float]
else:
    Floors = dict[Literal[FLOORED], float]
AIMS = tuple(score.key for score in (*SCORES, *TRUTH_SCORES))
Location = Annotated[str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)]
Age = Annotated[str, AfterValidator(lambda text: _an_age(text))]
Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1)]
Values = Annotated[list[Any], Field(min_length=1)]
PACKAGED = Path(__file__).with_name("studies")
MOST_VARIANTS = 100_000
# These name a source or its files, or steer the sweep itself.
UNSWEPT = ("path", "name", "label", "weights", "sweep", "seeds", "resample")
# The JSON types that a source's keys take besides their own.
SHORT_FORMS = {
    **dict.fromkeys(("path", "label", "variable", "size"), ("integer",)),
    "drop": ("string", "integer", "array"),
    "preprocess": ("string",),
    "storage_options": ("string", "object"),
}
AGE_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class WrongChoice(BadInput):
    """A mistake in one of a study's methods, which shows only once the method is loaded."""

    def __init__(self, message: str, at: int = 0) -> None:
        super().__init__(message)
        self.at = at


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def _with_short_forms(schema: dict[str, Any]) -> None:
    """Prefect checks a deployment's parameters by the schema, which must take all that the model does."""
    for name, kinds in SHORT_FORMS.items():
        own = schema["properties"][name]
        about = {key: own.pop(key) for key in ("title", "description", "default") if key in own}
        others = [{"type": kind} for kind in kinds]
        schema["properties"][name] = about | {"anyOf": [*own.get("anyOf", [own]), *others]}


class Source(SpaceOptions, Reading):
    model_config = ConfigDict(json_schema_extra=_with_short_forms)

    name: str | None = Field(None, description="What to call the source in the results.")
    sweep: dict[str, Values] = Field({})  # over its own keys and its generator's settings
    seeds: Seeds | None = None  # in place of the study's
    resample: bool = False  # each seed draws its own data

    @model_validator(mode="after")
    def _expands(self) -> "Source":
        self.swept()
        return self

    @property
    def is_generated(self) -> bool:
        """A path that exists comes before a name."""
        from nearfar.storage.datasets import generated

        return generated.is_generated(self.path) and not Path(self.path).exists()

    def swept(self) -> "list[tuple[dict[str, Any], Source]]":
        """Each combination of the swept values, with its source. Refuses any wrong key or value."""
        if not self.sweep and not self.resample:
            return [({}, self)]
        own = [name for name in Source.model_fields if name not in UNSWEPT]
        settings = list(type(_settings_of(self.path)).model_fields) if self.is_generated else []
        for key in self.sweep.keys() - {*own, *settings}:
            raise unknown("key to sweep", key, [*settings, *own])
        if self.resample and not (settings or self.sample or "sample" in self.sweep):
            raise BadInput(
                "`resample` draws the data anew for each seed, so it needs a generator or a `sample`."
            )
        if self.resample and "seed" in self.sweep:
            raise BadInput("Under `resample` the generator takes each of the seeds, so do not sweep its own.")
        if math.prod(map(len, self.sweep.values())) > MOST_VARIANTS:
            raise BadInput(f"A sweep has at most {MOST_VARIANTS:,} combinations.")
        fixed, found = self.model_dump(exclude_unset=True, exclude={"sweep", "resample"}), {}
        for combination in itertools.product(*self.sweep.values()):
            values = dict(zip(self.sweep, combination, strict=True))
            plain = validated(Source, fixed | {key: value for key, value in values.items() if key in own})
            plain = plain.with_settings({key: value for key, value in values.items() if key not in own})
            shown = {
                key: _shown(getattr(plain, key) if key in own else value) for key, value in values.items()
            }
            found[repr(shown)] = (shown, plain)
        return list(found.values())

    def with_settings(self, settings: dict[str, Any]) -> "Source":
        """With these settings of its generator."""
        if not settings:
            return self
        _settings_of(path := with_values(self.path, settings))
        return self.model_copy(update={"path": path})


def with_values(name: str, values: dict[str, Any]) -> str:
    words = ",".join(f"{key}={value}" for key, value in values.items())
    return f"{name}{',' if ':' in name else ':'}{words}" if words else name


def _settings_of(path: str) -> BaseModel:
    from nearfar.storage.datasets import generated  # loads NumPy, which `--help` does not need

    return generated.settings_of(path)


def _shown(value: Any) -> Any:
    return "+".join(value) or "none" if isinstance(value, list) else value


class Range(Model):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _in_order(self) -> "Range":
        if not (0 if self.log else -math.inf) < self.low < self.high < math.inf:
            raise ValueError("a range needs low below high, and low above 0 on a log scale")
        return self


Search = Annotated[
    Annotated[Range, Tag("")] | Annotated[Values, Tag("[key]")],
    Discriminator(lambda value: "" if isinstance(value, dict | Range) else "[key]"),
]


class Tuning(Model):
    trials: int = Field(20, ge=1, le=10_000)  # for each method
    score: str | None = None
    k: tuple[Annotated[int, Field(ge=1)], int] | None = None

    @model_validator(mode="after")
    def _one_aim(self) -> "Tuning":
        if self.score and self.k:
            raise ValueError("give a `score`, or a range `k` for R_NX, not both")
        if self.k and self.k[0] > self.k[1]:
            raise ValueError("k is [first, last], the smaller first")
        if self.score and self.score not in AIMS:
            raise unknown("score", self.score, AIMS)
        return self

    @property
    def aim(self) -> str:
        return "rnx_range" if self.k else self.score or "rnx_auc"


class Choice(Model):
    """A method with its parameters, and the values to sweep."""

    method: str  # a name, `all`, or module:function
    name: str | None = None
    params: dict[str, Any] = {}
    sweep: dict[str, Values] = {}
    tune: dict[str, Search] | None = None  # None: the method's usual ranges, in a study that tunes
    sources: list[str] | None = None  # None: all
    floors: Floors = {}

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        """NAME[:key=value,...], or NAME=module:function[:key=value,...]."""
        if not isinstance(value, str):
            return value
        own = re.fullmatch(r"([\w.-]+)=([^:=]+:[\w.]+)(?::(.*))?", value.strip())
        method, _, settings = (own[2], "", own[3] or "") if own else value.strip().partition(":")
        params = {}
        for setting in filter(None, re.split(r",(?![^\[]*\])", settings)):
            key, equals, text = (part.strip() for part in setting.partition("="))
            if not equals:
                raise ValueError(f"{value!r} is neither NAME:key=value,... nor NAME=module:function")
            params[key] = _typed(text)
        return {"method": method, "name": own[1] if own else None, "params": params}

    @field_validator("params", "sweep", mode="before")
    @classmethod
    def _read_floats(cls, values: Any) -> Any:
        return _untagged(values)

    @field_serializer("params", "sweep", mode="wrap", when_used="json")
    def _write_floats(self, values: Any, write: Any) -> Any:
        return write(_tagged(values))

    def settings(self) -> list[dict[str, Any]]:
        combinations = itertools.product(*self.sweep.values())
        return [self.params | dict(zip(self.sweep, values, strict=True)) for values in combinations]


class Cluster(Model):
    """Where a study runs and what it writes to. None of it affects a result."""

    store: Location | None = Field(
        None, description="A folder or s3:// URL. Default: NEARFAR_STORE, else ./nearfar-store."
    )
    scheduler: str | None = Field(
        None, description="The address of a Dask cluster to join. Default: start a local one."
    )
    workers: int | None = Field(
        None, ge=1, le=512, description="Workers of the local cluster. Default: a core each, up to 4."
    )
    cores: int | None = Field(
        None, ge=1, description="Cores of each local worker. Default: they share the machine's."
    )
    memory: str | None = Field(
        None, description="Memory of each local worker, such as 4GB. Default: an equal share."
    )
    wait: Age | None = Field(
        None, description="How long to wait for workers of --scheduler, such as 2h. Default: 30m."
    )


class Retention(Model):
    keep_last: int | None = Field(None, ge=0, description="Keep the newest N runs.")
    older_than: Age | None = Field(None, description="Remove only runs older than this: 90m, 12h, 30d, 8w.")


class Study(Cluster):
    name: str | None = None
    sources: list[Source] = Field(min_length=1)
    methods: list[
        Annotated[Choice, BeforeValidator(lambda one: one, json_schema_input_type=Choice | str)]
    ] = []
    embeddings: dict[str, Location] = {}
    dims: int = Field(2, ge=1, description="Dimensions of the maps.")
    seeds: Seeds = [0]
    tuning: Tuning | None = None
    exact: bool = Field(False, description="Never estimate a score from a sample.")
    recompute: list[str] = Field([], description="Fit this method again, even if it is stored.")
    # What a named study does with its previous maps when the source has changed.
    update: Literal["refit", "place"] = "refit"
    floors: Floors = {}
    ceilings: dict[Literal["novel", "movement"], Annotated[float, Field(ge=0, le=1)]] = {}
    retention: Retention | None = None

    @model_validator(mode="after")
    def _named_where_it_has_a_past(self) -> "Study":
        if not self.name and (self.retention or self.update == "place"):
            raise ValueError("`retention` and `update` concern a study's earlier runs, so it needs a `name`")
        if self.ceilings and not self.name:
            raise ValueError("`ceilings` bound the change since a study's previous run, so it needs a `name`")
        if self.scheduler and (self.workers or self.cores or self.memory):
            raise ValueError(
                "workers, cores and memory size a local cluster, so they cannot go with a scheduler"
            )
        return self

    @model_validator(mode="after")
    def _methods_have_their_sources(self) -> "Study":
        names = self.source_names()
        for at, choice in enumerate(self.methods):
            if strange := set(choice.sources or ()).difference(names):
                raise ValueError(f"methods #{at + 1} sources: {unknown('source', min(strange), names)}")
            if choice.tune and not self.tuning:
                raise ValueError(
                    f"methods #{at + 1}: `tune` needs a [tuning] table, with the budget of trials"
                )
        if self.methods and all(choice.sources is not None for choice in self.methods):
            for name in set(names).difference(*(choice.sources or () for choice in self.methods)):
                raise ValueError(f"no method has {name!r} among its `sources`")
        return self

    def as_json(self) -> dict[str, Any]:
        """An object that a Python caller gave as a parameter is only named."""
        return self.model_dump(mode="json", exclude_defaults=True, fallback=reprlib.repr)

    def source_names(self) -> list[str]:
        names = [source.name or Path(source.path).name or source.path for source in self.sources]
        return numbered(names)


def numbered(names: list[str]) -> list[str]:
    """A repeated name gets its count: a-1, a-2."""
    counts, seen, found = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        found.append(name if counts[name] == 1 else f"{name}-{seen[name]}")
    return found


@dataclass(frozen=True)
class InMemory:
    """What a Python caller passed as objects, by the names that stand for them in the study."""

    data: Mapping[str, Any] = field(default_factory=dict)
    labels: Any = None
    ids: Any = None
    functions: Mapping[str, Any] = field(default_factory=dict)  # and Method records
    maps: Mapping[str, Any] = field(default_factory=dict)
    client: Any = None  # a Dask Client or cluster


SECTIONS: dict[str, type[BaseModel]] = {
    "sources": Source,
    "methods": Choice,
    "retention": Retention,
    "tuning": Tuning,
}


def validated(model: type[BaseModel], values: Any, origin: str = "") -> Any:
    """The model, or a message that says where the first mistake is."""
    try:
        return model(**values)
    except ValidationError as error:
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    path = [part for part in first["loc"] if part not in ("[key]", "")]
    if first["type"] == "extra_forbidden":
        key = str(path.pop())
        fields = (Range if "tune" in path else SECTIONS[str(path[0])] if path else model).model_fields
        message = str(unknown("key" if origin else "option", key, fields))
    else:
        message = first["msg"].removeprefix("Value error, ").rstrip(".") + "."
    if origin:
        place = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in path)
    else:
        place = next((part for part in reversed(path) if isinstance(part, str) and part != "sources"), "")
    raise BadInput(": ".join(filter(None, [origin, place, message])))


def packaged_names() -> list[str]:
    return sorted(file.stem for file in PACKAGED.glob("*.toml"))


def load_study(path: str | Path, quick: bool = False) -> Study:
    """A file, or a packaged study by name. Paths in the file are taken from the file's own folder."""
    file = Path(path).resolve()
    if not file.is_file() and re.fullmatch(r"[\w-]+", str(path)):
        if str(path) not in packaged_names():
            raise BadInput(
                f"There is no file {path}. {unknown('packaged study', str(path), packaged_names())}"
            )
        file = PACKAGED / f"{path}.toml"
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot read the study {path}: {getattr(error, 'strerror', None) or error}") from None
    smaller = values.pop("quick", None)
    study = validated(Study, values, str(path))
    if isinstance(smaller, dict):
        # Under another name, so that its maps and its retention leave the full study's alone.
        named = {"name": f"{study.name}-quick"} if study.name else {}
        brief = validated(Study, values | named | smaller, f"{path}: quick")
        study = brief if quick else study
    elif quick or smaller is not None:
        raise BadInput(f"The study {path} has no [quick] table.")
    return anchored(study, file.parent)


def anchored(study: Study, folder: Path) -> Study:
    """The study with its local paths made absolute, so that it means the same in any process."""

    def where(text: str | None, certainly_a_path: bool = False) -> str | None:
        if text is None or "://" in text:
            return text
        path = folder / Path(text).expanduser()
        return str(path) if certainly_a_path or path.exists() or re.search(r"[*?]", text) else text

    def source_at(source: Source) -> Source:
        label = where(source.label)
        paths = {"path": where(source.path), "weights": where(source.weights, True)}
        paths["label"] = label if label and Path(label).is_file() else source.label
        return source.model_copy(update={key: value for key, value in paths.items() if value})

    return study.model_copy(
        update={
            "store": where(study.store, True),
            "sources": [source_at(source) for source in study.sources],
            "embeddings": {name: where(path, True) for name, path in study.embeddings.items()},
        }
    )


def _an_age(text: str) -> str:
    parse_age(text)
    return text


def parse_age(text: str) -> timedelta:
    match = re.fullmatch(r"\s*(\d{1,6}(?:\.\d+)?)\s*([a-z]+)\s*", text.lower())
    units = [unit for unit in AGE_UNITS.values() if match and unit.startswith(match[2])]
    if not match or not units:
        raise BadInput(f"{text!r} is not an age. Give a number and a unit: 90m, 12h, 30d, 8w.")
    return timedelta(**{units[0]: float(match[1])})


def _typed(text: str) -> Any:
    """A number, a truth value or a list where the text reads as one."""
    try:
        return json.loads({"none": "null", "true": "true", "false": "false"}.get(text.lower(), text))
    except ValueError:
        return float(text) if re.fullmatch(r"-?(\.\d+|inf)|nan", text) else text


def _tagged(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they travel as {"float": "inf"}."""
    if type(value) is dict:
        return {key: _tagged(member) for key, member in value.items()}
    if type(value) is list:
        return [_tagged(member) for member in value]
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _untagged(value: Any) -> Any:
    if type(value) is dict:
        if list(value) == ["float"] and str(value["float"]) in ("inf", "-inf", "nan"):
            return float(value["float"])
        return {key: _untagged(member) for key, member in value.items()}
    return [_untagged(member) for member in value] if type(value) is list else value
