import numpy as np
import pytest
from scipy import integrate, stats
from scipy.spatial.distance import pdist

from nearfar.storage.datasets.generated import GENERATORS, generate, truth_of


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_gives_the_size_asked_for_and_the_same_data_for_the_same_seed(name):
    source = f"{name}:n=40,dim=12,noise=4,outliers=3"
    rows, (truth, outlying) = generate(source).rows, truth_of(source)
    assert (rows.shape, len(truth), outlying.sum()) == ((40, 12), 40, 3)
    np.testing.assert_array_equal(rows, generate(source).rows)
    assert not np.allclose(rows, generate(f"{source},seed=1").rows)


@pytest.mark.parametrize("name", ["swiss-roll", "sphere"])
def test_placing_a_shape_in_more_dimensions_changes_no_distance(name):
    wide = generate(f"{name}:n=50,dim=200").rows
    np.testing.assert_allclose(pdist(wide), pdist(generate(f"{name}:n=50").rows))
    assert wide.std(axis=0).min() > 0


def test_the_swiss_rolls_truth_is_the_length_along_its_spiral():
    angles, (truth, _) = generate("swiss-roll:n=2").columns["position"], truth_of("swiss-roll:n=2")
    assert truth[1, 0] - truth[0, 0] == pytest.approx(integrate.quad(lambda t: np.hypot(1, t), *angles)[0])


def test_gaussian_norms_follow_a_chi_distribution():
    norms = np.linalg.norm(generate("gaussian:n=2000,dim=30").rows, axis=1)
    assert stats.kstest(norms, stats.chi(30).cdf).pvalue > 0.01


def test_a_share_of_noise_features_holds_that_share_of_the_variance():
    rows = generate("manifold:n=2000,dim=100,noise=0.75").rows
    np.testing.assert_array_equal(rows[:, :25], generate("manifold:n=2000,dim=25").rows)
    assert rows[:, 25:].var(axis=0).sum() / rows.var(axis=0).sum() == pytest.approx(0.75, abs=0.01)


def test_a_share_that_leaves_the_shape_too_few_features_is_lowered_with_a_note():
    assert generate("sphere:n=9,dim=5,noise=0.9").notes[0].startswith("Only 2 of 5 features are noise")


def test_outliers_are_moved_five_radii_and_the_other_items_stay():
    clean, dirty = generate("clusters:n=200"), generate("clusters:n=200,outliers=0.05")
    moved, marked = np.linalg.norm(dirty.rows - clean.rows, axis=1), dirty.columns["outlier"] == "yes"
    np.testing.assert_allclose(moved, 5 * np.sqrt(clean.rows.var(axis=0).sum()) * marked)
    assert marked.sum() == 10


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("sphere:dims=9", "Did you mean 'dim'"),
        ("sphere:n=many", "n=many"),
        ("sphere:dim=2", "dim of at least 3"),
        ("sphere:dim=5,noise=4", "dim of at least 7"),
        ("cube:noise=1.5", "whole numbers"),
        ("cube:n=5,outliers=5", "leaves none"),
        ("cube:n=10000000,dim=1000", "Lower n or dim"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(source, message):
    with pytest.raises(ValueError, match=message):
        generate(source)
