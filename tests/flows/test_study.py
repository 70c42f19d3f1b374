import pytest

from nearfar.flows.choices import wanted_maps
from nearfar.flows.study import Choice, Study, load_study, parse_age


@pytest.mark.parametrize(
    ("text", "method", "name", "params"),
    [
        ("tsne", "tsne", None, {}),
        ("som:grid=20x20, interpolate=True", "som", None, {"grid": "20x20", "interpolate": True}),
        ("nerv:kappa=.5,perplexity=1e1", "nerv", None, {"kappa": 0.5, "perplexity": 10}),
        ("mine=pkg.file:f:sizes=[3,2],gain=2", "pkg.file:f", "mine", {"sizes": [3, 2], "gain": 2}),
    ],
)
def test_a_method_is_read_from_its_text(text, method, name, params):
    assert Choice.model_validate(text) == Choice(method=method, name=name, params=params)


def names(**study):
    return [one.name for one in wanted_maps(Study(sources=[{"path": "digits"}], **study), {})]


def test_a_name_holds_only_what_tells_a_map_from_its_siblings():
    methods = ["pca", "PCA", {"method": "tsne", "sweep": {"perplexity": [5, 9]}}, "som:grid=4x4"]
    assert names(methods=methods) == ["pca", "tsne:perplexity=5", "tsne:perplexity=9", "som"]
    assert names(methods=["pca", "som"], seeds=[0, 1]) == ["pca", "som:seed=0", "som:seed=1"]


def test_all_leaves_out_a_method_that_is_named_beside_it():
    assert names(methods=["all", "tsne:perplexity=5"]).count("tsne") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[[sources]]\npath="a"\n[[sources]]\npath="b"\nmetrik="cosine"',
            "sources #2: Unknown key 'metrik'. Did you mean 'metric'",
        ),
        ('seed=[1]\n[[sources]]\npath="a"', "Did you mean 'seeds'"),
        ('[[sources]]\npath="a"\nlimit="many"', "sources #1 limit"),
        ('update="place"\n[[sources]]\npath="a"', "needs a `name`"),
        ("[[sources]\n", "line 1"),
    ],
)
def test_a_mistake_in_a_study_file_is_given_with_its_place(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_study(tmp_path / "study.toml")


def test_paths_in_a_study_file_are_taken_from_its_folder(tmp_path):
    (tmp_path / "x.csv").touch()
    (tmp_path / "study.toml").write_text('store="s"\n[[sources]]\npath="x.csv"\n[[sources]]\npath="digits"')
    study = load_study(tmp_path / "study.toml")
    assert [study.store, *(one.path for one in study.sources)] == [
        f"{tmp_path}/s",
        f"{tmp_path}/x.csv",
        "digits",
    ]


def test_an_age_needs_a_unit():
    assert parse_age("36h") == parse_age("1.5 days")
    with pytest.raises(ValueError, match="not an age"):
        parse_age("30")
