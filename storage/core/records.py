"""The record of a run: what was asked, what it resolved to, and the keys of all that it made."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, computed_field, model_validator

from nearfar.errors import BadInput
from nearfar.notes import as_note, notes_json

LOWER_IS_BETTER = ("stress", "procrustes", "truth_procrustes")
LISTED = 40  # names in a message

Status = Literal["done", "failed", "refused", "skipped"]
Notes = Annotated[list[Any], BeforeValidator(lambda notes: [as_note(note) for note in notes])]


class Record(BaseModel):
    # A later release may add fields.
    model_config = ConfigDict(extra="allow")


class Remarked(Record):
    """Notes and warnings are lists of sentences. `remarks` repeats them with their codes and fields."""

    warnings: Notes = []
    notes: Notes = []

    @model_validator(mode="before")
    @classmethod
    def _from_remarks(cls, values: Any) -> Any:
        if isinstance(values, dict) and "remarks" in values:
            return {key: value for key, value in values.items() if key != "remarks"} | values["remarks"]
        return values

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remarks(self) -> dict[str, list[dict[str, Any]]]:
        return {"warnings": notes_json(self.warnings), "notes": notes_json(self.notes)}


class StageRecord(Record):
    model_config = ConfigDict(frozen=True)

    stage: str
    source: str
    map: str | None = None  # the result that it belongs to, if not to the whole source
    key: str
    reused: bool
    seconds: float


class SourceRecord(Remarked):
    name: str  # unique in the run
    items: int
    features: int | None
    metric: str
    bank: str
    space: str
    graph: str | None = None
    distances: str | None = None
    profile: str | None = None
    findings: str | None = None
    change: str | None = None
    suspects: dict[str, int] = {}  # how many items or sets of each kind were flagged
    drift: dict[str, Any] | None = None  # of the items that are new since the study's previous run
    dataset: str | None = None  # the study's source, of which this is a variant
    variant: dict[str, Any] = {}  # its swept values
    case: str | None = None  # the variant's name, which its replicates share
    replicate: int | None = None  # the seed that drew its data


class Result(Remarked):
    name: str  # unique in the run
    method: str
    params: dict[str, Any] = {}
    asked: dict[str, Any] = {}  # the method and the parameters as given
    swept: dict[str, Any] = {}  # the parameters that tell it from its siblings
    group: str | None = None  # its name without source and seed
    seed: int | None = None
    source: str
    space: str
    dims: int
    form: str | None = None
    status: Status
    reason: str | None = None
    reused: bool = False
    seconds: float | None = None  # of the fit, when it was made
    loss: float | None = None
    embedding: str | None = None
    content: str | None = None
    assessment: str | None = None
    borders: str | None = None
    groups: dict[str, int] = {}  # `visible` on the map, `supported` by the data, and `overlaps`
    movement: float | None = None  # since the study's previous run
    new_scores: dict[str, float | None] = {}  # of the items that are new since then, and of the others
    scores: dict[str, float | None] = {}
    intervals: dict[str, list[float]] = {}


class Estimate(Record):
    mean: float
    interval: list[float] | None = None  # 95%, over seeds
    rank: int | None = None  # among the groups of its case, shared by those that are tied


class Group(Record):
    """The maps that differ only in their seeds."""

    case: str  # a source's variant, over all its replicates
    dataset: str
    variant: dict[str, Any] = {}
    name: str
    method: str
    swept: dict[str, Any] = {}
    maps: int
    seconds: float | None = None
    scores: dict[str, Estimate] = {}
    stability: float | None = None  # the share of neighbours that two seeds' maps have in common
    movement: float | None = None  # between two seeds' maps, after Procrustes alignment


class Ranking(Record):
    """Of the groups that all of these data sets have, by one score."""

    datasets: list[str]
    mean_ranks: dict[str, float]  # best first
    ranks: dict[str, int]  # shared by those that are tied
    critical_difference: float


class Trial(Record):
    params: dict[str, Any]
    value: float | None = None
    reason: str | None = None  # why it has no value


class Tuned(Record):
    source: str
    group: str
    score: str
    seed: int  # of every trial
    trials: list[Trial]
    best: int | None  # the winner's place among the trials
    log: list[str] = []  # the parameters that were searched on a log scale


class SpaceRanking(Record):
    """Spaces of the same items, best first by the accuracy of the neighbours' vote, if there are labels."""

    sources: list[str]
    items: int  # that they all hold, and that were compared
    accuracy: list[float] | None = None
    intervals: list[list[float]] | None = None  # 95%, of each accuracy
    behind: list[list[float]] | None = None  # 95%, paired: the best one's accuracy less each one's
    agreement: list[list[float]]  # for each two, the share of 10 neighbours that they have in common


class RunRecord(Remarked):
    run: str
    name: str | None = None
    status: Literal["running", "done", "failed", "interrupted"] = "running"
    reason: str | None = None
    started: str
    finished: str | None = None
    seconds: float | None = None
    command: str | None = None
    flow_run: str | None = None  # Prefect's id
    folder: str | None = None  # in which the command ran
    asked: dict[str, Any] = {}  # the study as asked, with absolute paths and without `recompute`
    study: dict[str, Any] = {}  # with one source for each variant
    versions: dict[str, str] = {}
    sources: list[SourceRecord] = []
    results: list[Result] = []
    stages: list[StageRecord] = []
    groups: list[Group] = []
    rankings: dict[str, Ranking] = {}  # by score
    tuned: list[Tuned] = []
    spaces: list[SpaceRanking] = []
    broken: list[dict[str, Any]] = []  # the floors and ceilings that were broken, as notes

    def summary(self) -> dict[str, Any]:
        return self.model_dump(include={"run", "name", "started", "status", "seconds"}) | {
            "sources": [source.name for source in self.sources]
            or [one["path"] for one in self.study["sources"]],
            "maps": [result.name for result in self.results if result.status == "done"],
        }

    def source_of(self, result: Result) -> SourceRecord:
        return next(source for source in self.sources if source.name == result.source)

    def result(self, name: str | None = None) -> Result:
        """A finished result, by its name or, where that is enough, by its method's."""
        wanted = name.lower() if name else None
        matches = [result for result in self.results if result.name.lower() == wanted] or [
            result for result in self.results if wanted in (None, result.method.lower())
        ]
        if len(matches) != 1:
            problem = f"has no result {name!r}" if not matches else "has several results that match"
            others = [result.name for result in matches or self.results]
            names = ", ".join(others[:LISTED])
            if len(others) > LISTED:
                names += f" and {len(others) - LISTED} more"
            raise BadInput(f"Run {self.run} {problem}. Choose one of: {names or 'none'}.")
        if matches[0].status != "done":
            raise BadInput(f"{matches[0].name} has no map ({matches[0].status}): {matches[0].reason}")
        return matches[0]


def new_run() -> RunRecord:
    now = datetime.now(UTC)
    return RunRecord(run=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}", started=now.isoformat())
