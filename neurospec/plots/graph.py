"""A model's nodes and wires."""

from collections.abc import Mapping

import networkx
from matplotlib.figure import Figure

from neurospec.operators.spaces import Space
from neurospec.plots.style import styled
from neurospec.symbolic.graph import Graph

FILLS = {"input": "#EEEEEE", "static": "#CFE6F4", "dynamical": "#F9DCC4"}


@styled
def plot_graph(graph: Graph, spaces: Mapping[str, Space]) -> Figure:
    layers = [sorted(layer, key=graph.names.index) for layer in networkx.topological_generations(graph.wiring)]
    places = {
        name: (k - (len(layer) - 1) / 2, -depth) for depth, layer in enumerate(layers) for k, name in enumerate(layer)
    }
    widest = max(map(len, layers))
    figure = Figure(figsize=(2.4 * widest + 0.6, 0.9 * len(layers)))
    axes = figure.subplots()
    boxes = {}
    for name, place in places.items():
        kind = "input" if name in graph.inputs else "dynamical" if graph.nodes[name].drifts else "static"
        label = f"{name}\n{'×'.join(map(str, spaces[name].user_shape)) or 1}, {kind}"
        box = {"boxstyle": "round,pad=0.4", "facecolor": FILLS[kind], "edgecolor": "#555555"}
        boxes[name] = axes.text(*place, label, ha="center", va="center", bbox=box).get_bbox_patch()
    for source, target in graph.wiring.edges:
        bend = 0.7 * (places[source][1] - places[target][1] > 1)  # go round the layers between
        arrow = {"arrowstyle": "-|>", "color": "#555555", "connectionstyle": f"arc3,rad={bend}"}
        axes.annotate(
            "", places[target], places[source], arrowprops=arrow | {"patchA": boxes[source], "patchB": boxes[target]}
        )
    axes.set(xlim=(-widest / 2, widest / 2), ylim=(0.5 - len(layers), 0.5))
    axes.set_axis_off()
    return figure
