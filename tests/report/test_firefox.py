"""The report and the atlas in Firefox."""

import shutil

import pytest
from commands import until
from firefox import firefox


def test_firefox_shows_pictures_and_takes_taps_lassos_and_searches(pictured, tiled, tmp_path):
    if not (program := shutil.which("firefox-esr")):
        pytest.skip("needs firefox-esr")
    with firefox(program, tmp_path) as browser:
        for url in (f"file://{pictured.report}", tiled):
            browser.open(url)
            browser.value("part('atlas').scrollIntoView()")
            boxes = until(lambda: browser.value("part('plot').shown?.boxes"))
            plot = browser.value("part('plot').getBoundingClientRect()")
            left, top, right, bottom = (
                plot["left"] + 4,
                plot["top"] + 4,
                plot["right"] - 70,
                plot["bottom"] - 4,
            )
            assert len(boxes) > 20

            browser.press([(plot["left"] + boxes[0]["left"] + 9, plot["top"] + boxes[0]["top"] + 9)], "touch")
            assert (
                browser.value("part('itemId').textContent") == pictured.items("tsne").index[boxes[0]["item"]]
            )
            assert browser.value("part('trueStrip').querySelectorAll('canvas').length") >= 10

            browser.value("(part('drag').value = 'lasso')")
            browser.press([(left, top), (left, bottom), (right, bottom), (right, top)])
            assert browser.value("part('selected').textContent") == "600 of 600 selected"

            browser.value("(part('query').value = 'd5', part('search').requestSubmit())")
            fives = (pictured.items("tsne")["label"] == "d5").sum()
            assert browser.value("part('found').textContent") == f"{fives} matches"
        assert not browser.errors
