"""What the report says of scores, and which maps it draws."""

from hypothesis import given
from hypothesis import strategies as st

from nearfar.report.html import room
from nearfar.report.text import scores
from nearfar.report.text.verdict import cautions, verdict
from nearfar.scores import AREA
from nearfar.storage.core.records import Result, RunRecord, SourceRecord


def result(name, area, spearman=0.5, **fields):
    known = {"method": name.partition(" ")[0], "source": "a", "space": "a", "dims": 2, "status": "done"}
    found = {"rnx_auc": area, "spearman": spearman}
    return Result(name=name, scores=found, assessment="x", **known | fields)


def test_the_verdict_names_each_winner_with_its_lead_over_pca_and_chance():
    near, far = verdict([result("tsne", 0.65, 0.5), result("mds", 0.45, 0.9), result("pca", 0.4, 0.8)], 0.05)
    assert near.headline == "tsne best keeps close neighbours"
    assert "0.250 above PCA (0.400) and 0.600 above chance (0.050)" in near.detail
    assert far.headline == "mds best keeps the overall layout"
    assert "0.100 above PCA (0.800)" in far.detail
    assert not near.caveat


def test_a_winner_that_optimises_the_score_is_shown_with_its_other_scores_and_its_best_rival():
    near, far = verdict([result("rankfit", 0.7, 0.61), result("tsne", 0.66, 0.59)], 0)
    assert "rankfit optimises the R_NX area itself" in near.caveat
    assert "tsne, at 0.660" in near.caveat
    assert "Spearman 0.610 (0.590)" in near.caveat
    assert not far.caveat


def test_the_best_of_several_tries_is_not_passed_off_as_typical():
    near, _ = verdict([result("tsne a", 0.7), result("tsne b", 0.5), result("umap", 0.69)], 0)
    assert "best of 2 tsne maps, not their mean; some methods had fewer tries" in near.caveat


def test_no_winner_is_named_when_all_maps_are_near_chance():
    near, _ = verdict([result("tsne", 0.33), result("pca", 0.31)], 0.3)
    assert near.headline.startswith("No map keeps")


def test_no_winner_is_named_among_ties_or_among_the_seeds_of_one_method():
    def headline(*results):
        return verdict(list(results), 0)[0].headline

    seeds = [result(f"tsne {seed}", area, group="tsne") for seed, area in enumerate([0.7, 0.6])]
    assert headline(*seeds) == "tsne is the only method scored"
    assert headline(*seeds, result("pca", 0.5)) == "tsne best keeps close neighbours"
    assert headline(*seeds, result("umap", 0.65)).startswith("No clear winner: tsne and umap keep")
    assert headline(result("cmds", 0.5001), result("pca", 0.5)).startswith("No clear winner: cmds and pca")


def test_labels_are_judged_against_guessing_the_commonest():
    maps = [result("pca", 0.5), result("tsne", 0.6)]
    maps[0].scores["label_accuracy"], maps[1].scores["label_accuracy"] = 0.875, 0.86
    assert verdict(maps, 0, 0.87)[2].headline.startswith("No map separates")
    assert verdict(maps, 0, 0.5)[2].headline == "pca best separates the labels"


def test_sampled_scores_whose_intervals_overlap_are_undecided():
    first = result("tsne", 0.41, intervals={"rnx_auc": [0.39, 0.43]})
    close, clear = (result("umap", 0.38, intervals={"rnx_auc": [0.36, high]}) for high in (0.4, 0.385))
    assert "umap may be as good" in verdict([first, close], 0)[0].detail
    assert "umap" not in verdict([first, clear], 0)[0].detail


def test_maps_of_other_dimensions_or_other_sources_are_no_rivals():
    maps = [result("pca", 0.3), result("tsne", 0.5), result("wide", 0.9, dims=30)]
    source = SourceRecord(name="a", items=9, features=2, metric="euclidean", bank="", space="a")
    record = RunRecord(run="r", started="", results=[*maps, result("umap", 1, source="b", space="b")])
    own = scores.finished(record, source)
    assert [one.name for one in own] == ["wide", "tsne", "pca"]
    assert scores.leaders(own, AREA) == {"tsne"}
    assert verdict(own, 0)[0].headline == "tsne best keeps close neighbours"


def test_concentration_hubs_and_duplicates_are_warned_of_and_plain_data_is_not():
    plain = {"mean": 2.0, "deviation": 0.8, "hubness": 0.4, "duplicates": 1}
    assert cautions(plain, 1000, []) == []
    found = cautions(plain | {"deviation": 0.06, "hubness": 9, "duplicates": 200}, 1000, [])
    assert all(words in line for words, line in zip(["only 3%", "9.0", "200 of"], found, strict=True))


@given(st.lists(st.tuples(st.sampled_from(["pca", "tsne", "som"]), st.integers(0, 3))), st.integers(3, 12))
def test_the_maps_drawn_cover_every_method_then_every_setting_before_a_second_seed(fits, most):
    ranked = [result(f"{method} {at}", -at, params={"k": k}) for at, (method, k) in enumerate(fits)]
    drawn = room.representatives(ranked, most)
    assert len(drawn) == min(most, len(ranked))
    assert drawn == [one for one in ranked if one in drawn]
    assert all(next(one for one in ranked if one.method == method) in drawn for method, _ in fits)
    assert len({(one.method, one.params["k"]) for one in drawn}) == min(most, len(set(fits)))
