"""Figures and tables for papers and notebooks."""

import csv
import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from nearfar import BadInput
from nearfar.report import figures
from nearfar.report.drawing.paper import save_figures
from nearfar.report.text import tables


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_map_is_drawn_on_the_given_axes_at_its_coordinates_with_labels_as_typed(tabled, ax):
    assert figures.plot_map(tabled, "pca", ax, axes=(2, 0)) is ax
    drawn = np.vstack([dots.get_offsets() for dots in ax.collections])
    np.testing.assert_array_equal(np.sort(drawn, 0), np.sort(tabled.coordinates("pca")[:, [2, 0]], 0))
    assert {text.get_text() for text in ax.get_legend().get_texts()} == set(tabled.items("pca")["label"])
    figures.plot_map(tabled, "line", ax, colour="</script><b>$x_$")
    ax.figure.savefig(io.BytesIO())  # neither text is valid as matplotlib's mathematics


def test_the_curves_are_the_stored_ones_with_their_areas_in_the_legend(pictured, ax):
    figures.plot_rnx(pictured, ax)
    k, values = ax.lines[0].get_data()
    np.testing.assert_array_equal(values, pictured.curves("tsne")["r_nx"][k])
    assert (k[0], k[-1], ax.get_xscale()) == (1, 598, "log")
    assert ax.get_legend().get_texts()[0].get_text() == f"{pictured.scores['rnx_auc']['tsne']:.3f}  tsne"


@pytest.mark.parametrize(
    ("plot", "name", "options", "message"),
    [
        (figures.plot_thumbnails, "pca", {}, "not images"),
        (figures.plot_codebook, "pca", {}, "not a self-organising map"),
        (figures.plot_loss, "pca", {}, "no loss"),
        (figures.plot_map, "broken", {}, "has no map"),
        (figures.plot_map, "pca", {"colour": "smell"}, "no column 'smell'"),
        (figures.plot_map, "pca", {"axes": (0, 3)}, "from 0 to 2"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused_with_the_reason(tabled, ax, plot, name, options, message):
    with pytest.raises(BadInput, match=message):
        plot(tabled, name, ax, **options)


def test_each_figure_is_saved_as_png_svg_and_pdf_with_a_poster(pictured, tmp_path):
    record = pictured.record.model_copy(update={"results": [pictured.record.result("som")]})
    paths = save_figures(pictured.store, record, tmp_path)
    kinds = ["map", "poster", "shepard", "coranking", "codebook", "umatrix", "hits"]
    for stem in ["maps", "rnx", "qnx", "bnx", "time", "distances", *(f"{kind}-som" for kind in kinds)]:
        for suffix, start in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
            assert (tmp_path / f"{stem}.{suffix}").read_bytes().startswith(start)
    assert set(paths) == set(tmp_path.iterdir())
    poster = np.asarray(Image.open(tmp_path / "poster-som.png").convert("L"))
    assert min(poster.shape) > 2000
    assert (poster < 30).mean() > 0.02  # the digits' black ground


def test_the_csv_has_every_result_unrounded_and_runs_no_formula(tabled):
    record = tabled.record.model_copy(deep=True)
    record.result("line").name = "=line"
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(tables.as_csv(record)))}
    assert rows.keys() == {"pca", "sammon", "broken", "wide", "'=line"}
    assert float(rows["pca"]["stress"]) == tabled.scores["stress"]["pca"]
    assert rows["broken"]["status"] == "failed"


def test_the_latex_table_escapes_names_and_marks_the_best_and_the_optimised(pictured):
    record = pictured.record.model_copy(deep=True)
    record.result("tsne").method = "rankfit"
    record.result("tsne").name = r"a_b & 5% \input"
    area, table = pictured.scores["rnx_auc"]["tsne"], tables.as_latex(record)
    assert rf"a\_b \& 5\% \textbackslash{{}}input & ${{}}^\dagger\mathbf{{{area:.3f}}}$" in table
    assert "rankfit optimises" in table


def test_a_run_displays_itself_in_a_notebook_without_a_script(pictured, tabled):
    assert "tsne best keeps close neighbours" in pictured._repr_html_()
    shown = tabled._repr_html_()
    assert "data:image/png" in shown
    assert "&lt;/script&gt;&lt;b&gt; went wrong" in shown
    assert "script>" not in shown
