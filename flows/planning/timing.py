"""A rough estimate of a fit's time, for the dry run.

Each rate is in seconds on one core, with default parameters. Most follow from docs/benchmarks.md; those of
pca, random and cmds are orders of magnitude. A method that is not listed takes the default of its kind,
which for items is the rate of tsne.
"""

from nearfar.dr_tasks.methods.recipe import Recipe
from nearfar.dr_tasks.spaces.space import Space

FOR_AN_ITEM = {
    "pca": 2e-5,
    "random": 2e-6,
    "som": 2e-4,
    "lle": 4e-4,
    "eigenmaps": 2e-4,
    "umap": 4e-4,
    "rankfit": 3e-3,
}
FOR_A_PAIR = {"cmds": 2e-8, "kpca": 3e-8, "mds": 5e-8, "isomap": 1.5e-7, "nmds": 1.5e-6}
DEFAULT_FOR_AN_ITEM, DEFAULT_FOR_A_PAIR = 1e-3, 6e-7


def fit_seconds(recipe: Recipe, space: Space) -> float:
    name, items = recipe.method.name, recipe.landmarks or space.items
    placing = (space.items - items) * items * 1e-7
    if name in FOR_AN_ITEM or not (name in FOR_A_PAIR or "distances" in recipe.form.needs):
        return FOR_AN_ITEM.get(name, DEFAULT_FOR_AN_ITEM) * items + placing
    return FOR_A_PAIR.get(name, DEFAULT_FOR_A_PAIR) * items**2 + placing
