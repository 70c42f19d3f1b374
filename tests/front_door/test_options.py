import pytest

from nearfar.cli.options import split_methods


@pytest.mark.parametrize(
    "methods",
    [
        ["pca", "tsne"],
        ["tsne:perplexity=8,form=tiled", "ms-jse", "som:grid=[4,5],epochs=2", "pca"],
        ["pca", "mine=lab.maps:fit", "other=lab.maps:fit:a=1,b=2", "tsne:perplexity=8"],
        ["rankfit:seed=1,polish=tsne:perplexity=8"],
        ["tsne:perplexity=8,16"],  # no method, so it stays whole and is refused as a setting
    ],
)
def test_methods_may_be_joined_by_commas(methods):
    assert split_methods([",".join(methods)]) == split_methods(methods) == methods


def test_blanks_and_a_last_comma_do_no_harm():
    assert split_methods(["pca, tsne,"]) == ["pca", "tsne"]
