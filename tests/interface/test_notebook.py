"""What a notebook shows of a model and of a result."""

import base64
import io
import re

import numpy as np
import pytest
import sympy
from PIL import Image

import neurospec
from neurospec.symbolic.printing import latex


def test_a_model_shows_its_graph_and_equations(one_node):
    shown = one_node("local = alpha*u\ndx/dt = local - x\nout = x", alpha=2)._repr_markdown_()
    assert Image.open(io.BytesIO(base64.b64decode(re.search(r"base64,(.*)\)", shown)[1]))).format == "PNG"
    assert r"\mathrm{local} &= \alpha u" in shown
    assert r"\frac{dx}{dt} &= \mathrm{local} - x" in shown


def test_a_description_stays_text():
    text = "<img src=x onerror=alert(1)> [a](b) *c* $d$ `e`"
    model = neurospec.loads("inputs.u.shape = [1]\nnodes.n.equations = 'out = u'", set={"description": text})
    heading = model._repr_markdown_().splitlines()[0].removeprefix("**spec**")
    assert not set(re.sub("</?span>", "", heading)) & set("<>[]*$`")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("local", r"\mathrm{local}"),
        ("l2norm", r"\mathrm{l2norm}"),
        ("xhat", r"\hat{x}"),
        ("tau_noise", r"\tau_{\mathrm{noise}}"),
        ("Phi", r"\Phi"),
        ("r50", "r_{50}"),
    ],
)
def test_a_name_in_latex_keeps_all_its_letters(name, expected):
    assert latex(sympy.Symbol(name)) == expected


def test_a_result_shows_a_table_of_its_nodes(one_node):
    result = one_node("out = 2*u").simulate([[1, 2, 3], [4, 5, 6]])
    row = result.summary().loc["n"]
    assert list(row) == ["sample: 2, unit: 3", 7, pytest.approx(np.std([2, 4, 6, 8, 10, 12])), 2, 12]
    assert "<td>3.416</td>" in result._repr_html_()


def test_a_model_shows_its_functions_and_delays(one_node):
    equations = "g(v) = v**2\nf(v) = k + g(v)\ndr_e/dt = u - f(r_e(t - tau_d))"
    shown = one_node(equations, k=1, tau_d=2)._repr_markdown_()
    assert r"r_{e}\left(t - \tau_{d}\right)" in shown
    assert r"f\left(v\right) &= k + g\left(v\right)" in shown
    assert r"g\left(v\right) &= v^{2}" in shown


def test_two_numbers_do_not_run_together_in_latex(one_node):
    assert r"2 \cdot {0.5}^{u}" in one_node("out = 2 * 0.5**u")._repr_markdown_()


def test_the_nodes_of_a_result_complete_in_brackets(one_node):
    assert one_node("out = u").simulate([[1, 2, 3]])._ipython_key_completions_() == ["u", "n"]
