"""The figures and pictures of docs/papers.md.

    nearfar run de-vel; nearfar run dimension; nearfar run lee-verleysen
    python benchmarks/papers.py [STORE]

Prints the figures, and writes the pictures to docs/images.
"""

import sys

import numpy as np
import pandas as pd
from pictures import bands, canvas, save
from scipy.spatial import procrustes

import nearfar
from nearfar.report import figures
from nearfar.report.drawing import diagnostics, palette
from nearfar.storage.datasets.generated import truth_of
from nearfar.stored import Run, Runs

BANKS = ("swiss-roll", "sphere", "coil-20", "mnist")
KINDS = ("cora_edgelist.txt", "pcmac.mtx")
TITLES = {
    "rnx_auc": "R_NX area",
    "spearman": "Spearman",
    "procrustes": "Procrustes",
    "label_accuracy": "Label accuracy",
    "truth_rnx_auc": "R_NX area to the truth",
}


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}")


def means(table: pd.DataFrame, rows: list[str], values: str, columns: str = "group") -> pd.DataFrame:
    return table.pivot_table(values, rows, columns, sort=False)


def evenness(y: np.ndarray) -> float:
    """The share of the cells that hold an item, in a 6x6 grid over the map's bounding box."""
    return float((np.histogram2d(*y.T, 6)[0] > 0).mean())


def de_vel(run: Run) -> None:
    summary, scores = run.summary, run.scores
    for score in ("spearman", "procrustes", "label_accuracy", "rnx_auc"):
        own = summary[summary.score == score]
        sign = -1 if score == "procrustes" else 1
        table = sign * means(own, ["case"], "mean")
        counts = {
            "mean": sign * table.mean(),
            "best mean": table.idxmax(axis=1).value_counts(),
            "ranked first": own[own["rank"] == 1].group.value_counts(),
            "above the best SOM": table.gt(table.filter(like="som").max(axis=1), axis=0).sum(),
            "above sammon": table.gt(table.sammon, axis=0).sum(),
        }
        show(f"{score}, over {len(table)} variants", pd.DataFrame(counts).fillna(0))
    plain = scores[scores.source_preprocess == "z"]
    show("Spearman, z-scored", means(plain, ["dataset"], "spearman"))
    spread = plain.assign(evenness=[evenness(run.coordinates(name)) for name in plain.index])
    show("Evenness, z-scored", means(spread, ["dataset"], "evenness"))

    figure, axes = canvas(1, 3)
    for ax, score in zip(axes, ("spearman", "procrustes", "label_accuracy"), strict=True):
        own = summary[(summary.score == score) & (summary.source_preprocess == "z")]
        for at, (group, rows) in enumerate(own.groupby("group", sort=False)):
            places, error = np.arange(len(rows)) + (at - 2.5) / 9, (rows.high - rows["mean"]).fillna(0)
            ax.errorbar(places, rows["mean"], error, fmt="o", ms=4, color=palette.COLOURS[at], label=group)
        ax.set_xticks(range(len(rows)), rows.dataset, rotation=30)
        ax.set_ylabel(TITLES[score])
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    save(figure, "papers-tables")

    figure, axes = canvas(2, 4, (2.9, 2.7))
    groups = ("pca", "sammon", "nmds", "som:grid=10x10")
    for row, steps in zip(axes, ("z", "z+outliers"), strict=True):
        own = scores[(scores.dataset == "thyroid") & (scores.source_preprocess == steps)]
        for ax, group in zip(row, groups, strict=True):
            figures.plot_map(run, own.index[own.group == group][0], ax, legend=False, align=True)
            ax.set_title(f"{group}, {steps}", size=10)
    save(figure, "papers-thyroid")


def dimension(run: Run) -> None:
    summary, scores = run.summary, run.scores
    main = summary[summary.dataset != "pace"]
    figure, axes = canvas(2, 4, (3, 2.8))
    panels = (("spearman", 0), ("rnx_auc", 0), ("rnx_auc", 0.9), ("truth_rnx_auc", 0.9))
    for row, dataset in zip(axes, ("sheet", "clusters"), strict=True):
        for ax, (score, noise) in zip(row, panels, strict=True):
            own = main.query("dataset == @dataset and source_noise == @noise and source_outliers == 0")
            bands(ax, own[own.score == score], "source_dim")
            ax.set(xscale="log", xlabel="Features", ylabel=TITLES[score])
            ax.set_title(f"{dataset}, {noise:.0%} noise", size=10)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    save(figure, "papers-dimension")

    keys = ["dataset", "source_outliers", "source_noise", "source_dim"]
    for score in ("spearman", "procrustes", "rnx_auc", "truth_rnx_auc", "label_accuracy"):
        own = main[main.score == score]
        table, ranks = means(own, keys, "mean"), means(own, keys, "rank")
        table["som ahead"] = ranks.som < ranks[["sammon", "nmds"]].min(axis=1)
        show(f"{score}; `som ahead` is ranked before both sammon and nmds", table.sort_index())
    pace = summary.query("dataset == 'pace' and score == 'rnx_auc'")
    show("R_NX area by the SOM's steps", means(pace, ["source_dim"], "mean", "param_steps"))

    clean = main.query("score == 'truth_rnx_auc' and source_noise == 0")
    show("R_NX area to the truth, without noise", means(clean, ["source_outliers"], "mean"))
    paths = {source["name"]: source["path"] for source in run.record.study["sources"]}
    strayed = scores[(scores.source_outliers > 0) & (scores.source_noise == 0)]
    far = [_remoteness(run.coordinates(name), paths[one]) for name, one in strayed.source.items()]
    show("The outliers' radius over the others'", strayed.assign(far=far).groupby("group").far.median())


def _remoteness(y: np.ndarray, path: str) -> float:
    outlying = truth_of(path)[1]
    radii = np.linalg.norm(y - y[~outlying].mean(axis=0), axis=1)
    return float(radii[outlying].mean() / np.sqrt(np.mean(radii[~outlying] ** 2)))


def banks(run: Run) -> None:
    scores = run.scores[run.scores.dataset.isin(BANKS)]
    show("R_NX area", means(scores, ["method"], "rnx_auc", "dataset"))
    show("Spearman", means(scores, ["method"], "spearman", "dataset"))
    twins = [procrustes(*(run.coordinates(f"{bank}/{one}") for one in ("pca", "cmds")))[2] for bank in BANKS]
    print(f"\nThe largest Procrustes residual between pca and cmds: {max(twins):.1e}")
    figure, axes = canvas(2, 2, (7, 5.2))
    for ax, bank in zip(axes.flat, BANKS, strict=True):
        figures.plot_rnx(run, ax, source=bank).set_title(bank)
    save(figure, "papers-curves")

    figure, axes = canvas(2, 2, (6, 5.6))
    names = [f"{bank}/{method}" for bank in ("mnist", "coil-20") for method in ("sammon", "tsne")]
    for ax, name in zip(axes.flat, names, strict=True):
        figures.plot_thumbnails(run, name, ax, across=26).get_legend().remove()
    save(figure, "papers-thumbnails")


def concentration(run: Run) -> None:
    figure, (shapes, *others) = canvas(1, 3)
    rows = []
    for source in run.record.sources:
        if source.dataset in ("gaussian", "cube"):
            dim, profile = source.variant["dim"], run.store.get(source.profile)
            chi, line = diagnostics.chi_density(dim), diagnostics.data_density(profile)
            rows.append((dim, source.dataset, profile.attrs["deviation"] / profile.attrs["mean"]))
            rows.append((dim, "chi", np.sqrt(np.average((chi.x - 1) ** 2, weights=chi.y))))
            if source.replicate == 0 and dim in (2, 10, 100):
                colour = palette.COLOURS[source.dataset == "cube"]
                shapes.plot(line.x, line.y, color=colour, label=source.dataset if dim == 2 else None)
                shapes.plot(chi.x, chi.y, "k:", lw=0.8)
    shapes.set(xlabel="Distance / mean, in 2, 10 and 100 dimensions", ylabel="Density", xlim=(0, 2.5))
    shapes.legend(frameon=False, title="Dotted: chi")
    table = pd.DataFrame(rows, columns=["dim", "group", "ratio"])
    show("The deviation of pair distances over their mean", means(table, ["dim"], "ratio"))

    for ax, dataset, key, score in (
        (others[0], "gaussian", "source_dim", "rnx_auc"),
        (others[1], "shifted", "source_noise", "truth_rnx_auc"),
    ):
        own = run.summary.query("dataset == @dataset and score == @score")
        show(f"{score}, {dataset}", means(own, [key], "mean"))
        bands(ax, own, key).set_ylabel(TITLES[score])
    others[0].set(xscale="log", xlabel="Dimensions of Gaussian noise")
    others[1].set_xlabel("Share of noise among a sheet's 1000 features")
    others[0].legend(frameon=False)
    save(figure, "papers-concentration")


def mixtures(run: Run) -> None:
    summary = run.summary.query("score == 'rnx_auc' and param_kappa >= 0")
    show("R_NX area by kappa", means(summary, ["dataset", "method"], "mean", "param_kappa"))
    show("Its rank", means(summary, ["dataset", "method"], "rank", "param_kappa"))
    figure, axes = canvas(1, 3)
    for ax, (dataset, own) in zip(axes, summary.groupby("dataset", sort=False), strict=True):
        bands(ax, own, "param_kappa", "method").set(title=dataset, xlabel="kappa", ylabel="R_NX area")
    axes[0].legend(frameon=False)
    save(figure, "papers-kappa")


def other_kinds(store: Runs) -> None:
    """From the commands of docs/sources.md, if the store has their runs."""
    maps = store.scores().query("method == 'tsne' and status == 'done'").groupby("source").run.last()
    if set(KINDS) <= set(maps.index):
        figure, axes = canvas(1, 2, (5.5, 4.5))
        for ax, source in zip(axes, KINDS, strict=True):
            figures.plot_map(store.run(maps[source]), "tsne", ax).set_title(f"tsne of {source}")
        save(figure, "papers-kinds")


if __name__ == "__main__":
    store = nearfar.open_store(*sys.argv[1:])
    newest = store.runs().query("status == 'done'").groupby("name").run.last()
    for study, parts in (
        ("de-vel", [de_vel]),
        ("dimension", [dimension]),
        ("lee-verleysen", [banks, concentration, mixtures]),
    ):
        for part in parts if study in newest else ():
            part(store.run(newest[study]))
    other_kinds(store)
