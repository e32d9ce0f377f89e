"""nnferry view, with its pages used in headless Chromium.

$NNFERRY_SCREENSHOTS names a folder for a picture of each page as its test leaves it.
"""

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from playwright.sync_api import sync_playwright

from support.corpus import model_of
from support.onnx_models import OnnxGraph
from support.program import convert, nnferry, report

HOSTILE_NAMES = [
    "</script><script>window.broken = 1</script>",
    '"><img src=x onerror="window.broken = 1">',
    '>]; x [URL="javascript:window.broken = 1"',
    "\\N \\G \\",
    "&lt; &amp; &#60; <!-- é",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path, request):
    """Opens the page for some models. It may ask for nothing else and raise no error."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    path, troubles = tmp_path / "graph.html", []
    page.on("pageerror", troubles.append)
    page.on("console", troubles.append)
    page.on("request", lambda asked: asked.url == path.as_uri() or troubles.append(asked.url))

    def opened(*words):
        nnferry("view", *words, "-o", path)
        page.goto(path.as_uri())
        return page

    yield opened
    if folder := os.environ.get("NNFERRY_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"))
    page.close()
    assert not troubles


def network(path):
    graph = OnnxGraph()
    x = graph.input(1, 3, 12, 10, name="image")
    x = graph.Relu(graph.Conv(x, graph.weight(4, 3, 3, 3, name="w1"), strides=[2, 1], name="stem"))
    x = graph.Tanh(graph.Conv(x, graph.weight(5, 4, 1, 1, name="w2"), name="middle"))
    return graph.save(path, graph.Conv(x, graph.weight(2, 5, 1, 1), name="head"))


def box(page, words, side=0):
    return page.locator(".pane").nth(side).locator(".node", has_text=words).first


def fill(shape):
    return shape.locator("path").get_attribute("fill")


def test_a_click_shows_attributes_shapes_and_weights(show, tmp_path):
    source = network(tmp_path / "m.onnx")
    page = show(source)
    box(page, "stem").click()
    details = page.inner_text("#details")
    weights = onnx.numpy_helper.to_array(onnx.load(source).graph.initializer[0])
    assert "strides=[2, 1]" in details
    assert "float32[1, 4, 5, 8]" in details
    assert f"from {weights.min():.4g} to {weights.max():.4g}" in details
    assert f"mean {weights.mean():.4g}, deviation {weights.std():.4g}" in details


def test_pan_and_zoom(show, tmp_path):
    page = show(network(tmp_path / "m.onnx"))
    before = box(page, "stem").bounding_box()
    page.mouse.move(100, 400)
    page.mouse.down()
    page.mouse.move(160, 370, steps=3)
    page.mouse.up()
    moved = box(page, "stem").bounding_box()
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((60, -30), abs=1)

    page.mouse.move(moved["x"], moved["y"])
    page.keyboard.down("Control")
    page.mouse.wheel(0, -200)
    width = "document.querySelector('#m0b1').getBoundingClientRect().width"
    page.wait_for_function(f"() => {width} > {moved['width'] + 9}")
    zoomed = box(page, "stem").bounding_box()
    assert (zoomed["x"], zoomed["y"]) == pytest.approx((moved["x"], moved["y"]), abs=3)
    page.keyboard.up("Control")
    page.click("#whole")
    assert box(page, "stem").bounding_box() == pytest.approx(before, abs=1)


def test_search_brings_each_match_into_view(show):
    page = show(model_of("onnx/fastestdet"))
    page.keyboard.press("/")
    page.keyboard.type("sigmoid_254")
    assert "Sigmoid_254" in page.inner_text("#details")
    assert 0 < page.locator(".chosen").bounding_box()["y"] < 900
    page.fill("#search", "no such layer")
    assert page.inner_text("#found") == "none"
    page.fill("#search", "concat")
    page.keyboard.press("Enter")
    assert page.inner_text("#found").startswith("2 of")
    assert "concat" in page.inner_text("#details").lower()


def test_two_models_show_the_layer_that_differs_and_why_transposes_remain(show, tmp_path):
    source = network(tmp_path / "m.onnx")
    model = onnx.load(source)
    weights = model.graph.initializer[1]
    weights.raw_data = (onnx.numpy_helper.to_array(weights) + np.float32(0.5)).tobytes()
    onnx.save(model, tmp_path / "broken.onnx")
    broken = convert(tmp_path / "broken.onnx", tmp_path / "m.tflite")
    page = show(source, broken)
    for side in 0, 1:
        colours = [fill(box(page, name, side)) for name in ("relu", "middle", "head")]
        assert colours == ["#d3ecd5", "#f08a80", "#d3ecd5"]
    page.click("#worst")
    assert page.locator(".chosen").count() == 2
    assert "middle" in page.inner_text("#details")

    box(page, "Transpose", 1).click()
    details = page.inner_text("#details")
    assert "the input 'image' keeps its order" in details
    assert "(Conv) has channels last" in details


def test_subgraphs_are_drawn(show):
    page = show(model_of("onnx/silero-vad"), "--shape", "input=1,576", "--shape", "state=2,1,128")
    assert page.locator(".cluster", has_text="if true").count() > 0
    page.click("#whole")


def test_a_graph_with_many_long_arrows(tmp_path):
    nnferry("view", model_of("onnx/gtcrn-stream"), "-o", tmp_path / "m.svg")
    assert (tmp_path / "m.svg").read_text().count('class="node"') > 400


def hostile_model(path, names):
    graph = OnnxGraph()
    x = graph.input(2, 3, name=names[0] + "in")
    for name in names:
        x = graph.Transpose(graph.Sin(x, name=name), name=name + "t")
    return graph.save(path, x)


def test_names_stay_text_in_the_page(show, tmp_path):
    page = show(hostile_model(tmp_path / "<b>&.onnx", HOSTILE_NAMES))
    assert page.inner_text(".pane h2") == "<b>&.onnx (ONNX)"
    for name, shape in zip(HOSTILE_NAMES, page.locator(".node", has_text="Sin").all(), strict=True):
        assert name[-30:] in shape.text_content()
        shape.click()
        assert name in page.inner_text("#details")
    assert page.evaluate("window.broken") is None
    assert page.locator("img").count() == 0


def test_names_stay_text_in_a_picture(tmp_path):
    names = [*HOSTILE_NAMES, " ", "\x1b[31m\x01\n", "\uffff", "é" * 40]
    source = hostile_model(tmp_path / "m.onnx", names)
    nnferry("view", source, source, "-o", tmp_path / "m.svg")
    elements = list(ElementTree.parse(tmp_path / "m.svg").iter())
    assert sum(element.get("class") == "node" for element in elements) == 2 * (2 * len(names) + 2)
    assert not [key for element in elements for key in element.attrib if "href" in key]


def test_without_graphviz(tmp_path):
    source, bare = network(tmp_path / "m.onnx"), {"PATH": str(tmp_path)}
    done = nnferry("view", source, "-o", tmp_path / "m.html", status=1, env=bare)
    assert "apt install graphviz" in done.stderr
    assert not (tmp_path / "m.html").exists()
    nnferry("view", source, "-o", tmp_path / "m.dot", env=bare)
    assert (tmp_path / "m.dot").read_text().startswith("digraph")


def test_models_that_cannot_be_compared_are_still_drawn(tmp_path):
    other = hostile_model(tmp_path / "other.onnx", ["a"])
    result = report("view", network(tmp_path / "m.onnx"), other, "-o", tmp_path / "m.svg")
    assert "can't be compared" in result["notices"][0]
    assert (tmp_path / "m.svg").stat().st_size == result["bytes"]


def test_wrong_usage(tmp_path):
    source = network(tmp_path / "m.onnx")
    assert ".html" in nnferry("view", source, "-o", tmp_path / "m.png", status=2).stderr
    assert "-o" in nnferry("view", source, status=2).stderr
