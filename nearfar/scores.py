"""The list of scores. The command line, studies, the report and the assessment all read it here.

A new score is a function in a file under dr_tasks/quality/, and one entry of `SCORES` that names it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol


class HasScores(Protocol):
    @property
    def scores(self) -> Mapping[str, float | None]: ...


@dataclass(frozen=True)
class Score:
    key: str
    title: str
    heading: str  # of a narrow column in a terminal
    meaning: str
    higher_is_better: bool = True
    optimised_by: str | None = None  # the method whose very aim it is
    brief: bool = False  # shown even in a study's summary, which has room for few
    # "module:name" of `function(space, maps, executor)`, which gives a dict for each map: the score
    # under `key`, and any other facts to store. None for the scores that come from the pass over pairs.
    function: str | None = None

    def merit(self, result: HasScores) -> float:
        """Larger for a better map; least where the score does not apply."""
        value = result.scores.get(self.key)
        if value is None:
            return float("-inf")
        return value if self.higher_is_better else -value


AREA = Score(
    "rnx_auc",
    "R_NX area",
    "R_NX area",
    "Neighbours kept at all scales, the nearest counting most: 0 is random, 1 perfect.",
    optimised_by="rankfit",
    brief=True,
)
SPEARMAN = Score(
    "spearman",
    "Spearman",
    "Spearman",
    "Whether the pairs that are far apart in the data are so in the map.",
    brief=True,
)
ACCURACY = Score(
    "label_accuracy",
    "Label accuracy",
    "Labels",
    "How often an item's 10 map neighbours vote for its label.",
    brief=True,
)
SCORES = (
    AREA,
    Score(
        "trustworthiness",
        "Trust",
        "Trust",
        "Trustworthiness falls when the map brings strangers close together.",
    ),
    Score("continuity", "Continuity", "Contin.", "Falls when the map tears true neighbours apart."),
    SPEARMAN,
    Score(
        "stress",
        "Stress",
        "Stress",
        "The squared error in pair distances, at the map's best scale.",
        higher_is_better=False,
        optimised_by="mds",
    ),
    Score(
        "procrustes",
        "Procrustes",
        "Procr.",
        "The share of variance missed by the map, turned to fit the data.",
        higher_is_better=False,
        optimised_by="pca",
        brief=True,
        function="nearfar.dr_tasks.quality.procrustes:procrustes_scores",
    ),
    ACCURACY,
)

RANGE = Score(
    "rnx_range",
    "R_NX in range",
    "R_NX range",
    "The R_NX area over the range of K that was tuned for.",
    brief=True,
)
# Of a generated source's maps. Each key is "truth_" and the key of one of `SCORES`.
TRUTH_SCORES = (
    Score(
        "truth_rnx_auc",
        "R_NX to truth",
        "To truth",
        "The R_NX area against the clean coordinates, outliers aside.",
        brief=True,
    ),
    Score(
        "truth_spearman",
        "Spearman to truth",
        "Sp. to truth",
        "Spearman against the clean coordinates, outliers aside.",
    ),
    Score(
        "truth_procrustes",
        "Procrustes to truth",
        "Pr. to truth",
        "Procrustes against the clean coordinates.",
        higher_is_better=False,
    ),
)
STUDY_SCORES = (RANGE, *TRUTH_SCORES)
