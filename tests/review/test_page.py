"""The page, in a real browser."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.review.browser import chromium, has_chromium
from tests.review.cohorts import LEFT, RIGHT, tumour

MARKUP = "<img src=x onerror=\"document.title='run'\"><svg onload=alert(1)> <!-- edema"
WHOLE_TUMOUR, REFERENCE = (0x56, 0xB4, 0xE9), (0xFF, 0x40, 0xFF)


def shows(element, colour):
    pixels = np.asarray(Image.open(io.BytesIO(element.screenshot_as_png)).convert("RGB"), int)
    return (np.abs(pixels - colour).max(2) < 30).any()


@pytest.mark.skipif(not has_chromium(), reason="needs the programs chromium and chromedriver")
def test_a_mailed_page_works_at_a_laptops_width(cohort, tmp_path):
    cohort.add("a_" + "long" * 25, tumour(LEFT), reference=tumour(LEFT))
    cohort.add("<i>&", tumour(LEFT), f"Right frontal mass.\n[present] {MARKUP}", np.roll(tumour(RIGHT), -3, 2))
    cohort.review("--references", cohort.references)
    mailed = shutil.move(cohort.out, tmp_path / "somewhere else")

    with chromium() as browser:
        browser.get((mailed / "index.html").as_uri())

        def find(selector):
            return browser.find_element("css selector", selector)

        assert find("h1").text == "1 of 2 cases needs a look"
        assert browser.execute_script("const p = document.documentElement; return p.scrollWidth <= p.clientWidth")
        find(".overview a").click()
        first, figure = find("section"), find("figure")
        assert first.text.startswith("1. <i>&\nside The report says right, but 100% of the mask is on the left.")
        assert MARKUP in first.text
        assert browser.title == "Review of 2 cases"
        assert figure.rect["width"] > 900
        assert first.rect["height"] < browser.execute_script("return innerHeight")
        assert all(image.get_property("naturalWidth") for image in browser.find_elements("tag name", "img"))

        assert shows(figure, WHOLE_TUMOUR)
        assert shows(figure, REFERENCE)
        find("#prediction").click()
        assert not shows(figure, WHOLE_TUMOUR)
        find("#reference").click()
        assert not shows(figure, REFERENCE)
        assert browser.get_log("browser") == []  # nothing was blocked, or failed to load
