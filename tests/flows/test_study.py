import json
import tomllib

import pytest

from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import PACKAGED, Choice, Study, load_study, parse_age
from nearfar.flows.study.variants import expanded, variants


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
        (
            '[[sources]]\npath="sphere"\nsweep.dims=[4]',
            "sources #1: Unknown key to sweep 'dims'. Did you mean 'dim'",
        ),
        ('[[sources]]\npath="sphere"\nsweep.dim=[4, 2]', "sources #1: sphere needs dim of at least 3"),
        ('[[sources]]\npath="a"\nsweep.preprocess=["zz"]', "sources #1: preprocess: .*Did you mean 'z'"),
        ('[[sources]]\npath="a"\nresample=true', "needs a generator or a `sample`"),
        ('[[sources]]\npath="a"\n[tuning]\ntrails=3', "tuning: Unknown key 'trails'. Did you mean 'trials'"),
        ('[[sources]]\npath="a"\n[tuning]\nscore="spearmen"', "Did you mean 'spearman'"),
        (
            'sources=[{path="a"}]\n[tuning]\n[[methods]]\nmethod="tsne"\ntune.perplexity={low=1, hihg=2}',
            "methods #1 tune perplexity: Unknown key 'hihg'. Did you mean 'high'",
        ),
        ('sources=[{path="a"}]\nmethods=[{method="lle", tune={k=[4]}}]', r"needs a \[tuning\] table"),
        (
            'sources=[{path="roll"}]\nmethods=[{method="pca", sources=["rol"]}]',
            "methods #1 .*Did you mean 'roll'",
        ),
        ('sources=[{path="a"}]\n[quick]\nseed=[1]', "quick: Unknown key 'seed'"),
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


def test_a_sweep_over_a_source_gives_each_combination_and_each_replicate_its_own_data():
    source = {"name": "s", "path": "sphere:n=9", "resample": True}
    source["sweep"] = {"dim": [3, 7], "preprocess": ["", "z,outliers"]}
    found = variants(Study(sources=[source], seeds=[4, 5]))
    assert len(found) == len({one.name for one in found}) == 8
    assert (found[-1].name, found[-1].case) == (
        "s:dim=7,preprocess=z+outliers,seed=5",
        "s:dim=7,preprocess=z+outliers",
    )
    last = found[-1].source
    assert (last.path, last.preprocess) == ("sphere:n=9,dim=7,seed=5", ["z", "outliers"])
    assert [one.study.seeds for one in found[:2]] == [[4], [5]]


def test_the_study_in_a_runs_record_asks_for_the_same_maps():
    def maps(study):
        return [
            (one.name, one.source.path, wanted.name, wanted.seed)
            for one in variants(study)
            for wanted in wanted_maps(one.study, {})
        ]

    study = load_study("lee-verleysen")
    assert maps(Study(**expanded(study, variants(study)).as_json())) == maps(study)


@pytest.mark.parametrize(("name", "sources"), [("de-vel", 264), ("dimension", 630), ("lee-verleysen", 76)])
def test_a_packaged_study_loads_by_name_in_both_forms(name, sources):
    full, quick = load_study(name), load_study(name, quick=True)
    assert (full.name, quick.name, len(variants(full))) == (name, f"{name}-quick", sources)
    assert {one.method.name for one in wanted_maps(quick, {})} <= {
        one.method.name for one in wanted_maps(full, {})
    }


def test_infinite_parameters_survive_the_json_of_a_deployment():
    study = Study(sources=[{"path": "digits"}], methods=["own=m:f:p=inf,q=-inf,r=null,s=info"])
    again = Study(**json.loads(json.dumps(study.as_json(), allow_nan=False)))
    assert again.methods[0].params == {"p": float("inf"), "q": -float("inf"), "r": None, "s": "info"}


def test_prefect_has_a_form_for_the_study_and_takes_a_study_files_keys_as_parameters():
    from prefect.utilities.schema_tools.validation import ValidationError, validate

    from nearfar.flows.flow import run_study

    schema = run_study.parameters.model_dump_for_openapi()
    assert {"sources", "methods", "seeds"} <= schema["definitions"]["Study"]["properties"].keys()
    short = {"path": "a.csv", "label": 3, "drop": [1, "b"], "size": 32, "preprocess": "z,outliers"}
    studies = [{"sources": [short], "methods": ["pca", {"method": "tsne", "floors": {"rnx_auc": 0.3}}]}]
    studies += [
        {
            "sources": [short],
            "methods": [{"method": "tsne", "tune": {"k": {"low": 1, "high": 2}, "j": [1]}}],
            "tuning": {"k": [1, 5]},
        }
    ]
    for file in PACKAGED.glob("*.toml"):
        studies += [tomllib.loads(file.read_text()), load_study(file).as_json()]
    for study in studies:
        study.pop("quick", None)
        Study(**study)
        validate({"study": study}, schema, raise_on_error=True, preprocess=True)
    with pytest.raises(ValidationError):
        validate({"study": {"sources": "digits"}}, schema, raise_on_error=True, preprocess=True)


def test_a_polisher_follows_the_map_of_its_own_seed_and_a_circle_is_refused():
    study = Study(sources=[{"path": "digits"}], methods=["rankfit:polish=tsne", "tsne"], seeds=[3, 4])
    found = [(one.polishes, one.turn) for one in wanted_maps(study, {})]
    assert found == [("tsne:seed=3", 1), ("tsne:seed=4", 1), (None, 0), (None, 0)]
    with pytest.raises(ValueError, match="before itself"):
        names(methods=["rankfit:polish=rankfit"])
    with pytest.raises(ValueError, match="Did you mean 'tsne'"):
        names(methods=["rankfit:polish=tsen", "tsne"])
