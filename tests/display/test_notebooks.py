import html
import pickle
import re
from xml.etree import ElementTree

import numpy as np
from IPython.core.formatters import DisplayFormatter

import ast2grad as ag
from ast2grad.display.highlight import for_terminal


def square(u):
    return u * u  # </pre><script>


def relax(u, steps):
    for _ in range(steps):
        if u[0] < 1:
            u[1:] += square(u[:-1])
    return u.sum()


ARGUMENTS = ag.grad(relax), np.ones(3), 2


def test_source_shows_beside_the_original_and_what_it_calls():
    text = ag.source(*ARGUMENTS)
    shown = DisplayFormatter().format(text)[0]
    panes = re.findall(r"<pre.*?>(.*?)</pre>", shown["text/html"], re.DOTALL)
    original, generated = (html.unescape(re.sub(r"<.*?>", "", pane)) for pane in panes)
    assert re.findall(r"def (\w+)", original) == ["relax", "square"]
    assert generated == shown["text/plain"] == text
    assert "<script>" not in shown["text/html"] and "<span" in panes[0]


def test_they_are_strings():
    for show in (ag.source, ag.ssa, ag.explain):
        text = show(*ARGUMENTS)
        assert isinstance(text, str) and pickle.loads(pickle.dumps(text)) == text
        assert re.sub(r"\x1b\[[\d;]+m", "", for_terminal(text)) == text


def test_the_graph_has_a_box_for_each_operation():
    text = ag.ssa(*ARGUMENTS)
    image = ElementTree.fromstring(DisplayFormatter().format(text.graph())[0]["image/svg+xml"])
    tips = [title.text for title in image.findall(".//{*}title")]
    operations = [line.strip() for line in text.splitlines() if not re.match(r" *(function|block|yield|$)", line)]
    assert len(operations) > 10 and all(any(tip.startswith(line) for tip in tips) for line in operations)
    assert len(image.findall("{*}path")) > len(operations)
