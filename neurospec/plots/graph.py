"""A model's nodes and wires."""

from collections.abc import Mapping

import networkx
from matplotlib.figure import Figure

from neurospec.operators.spaces import Space
from neurospec.plots.style import styled
from neurospec.symbolic.graph import Graph

__all__ = ["plot_graph"]

FILLS = {"input": "#EEEEEE", "static": "#CFE6F4", "dynamical": "#F9DCC4"}


@styled
def plot_graph(graph: Graph, spaces: Mapping[str, Space], across: bool = False) -> Figure:
    """Draw how a model's nodes are wired.

    Args:
        graph: the model's `graph`.
        spaces: the shape of each node, from the model's `spaces()`.
        across: whether the signal runs from left to right, and not downwards.

    Example:
        >>> import neurospec
        >>> model = neurospec.load("three_pixel")
        >>> figure = plot_graph(model.graph, model.spaces())
    """
    layers = [sorted(layer, key=graph.names.index) for layer in networkx.topological_generations(graph.wiring)]
    depths = {name: depth for depth, layer in enumerate(layers) for name in layer}
    offsets = {name: k - (len(layer) - 1) / 2 for layer in layers for k, name in enumerate(layer)}
    places = {name: (depths[name], offsets[name]) if across else (offsets[name], depths[name]) for name in depths}
    widest = max(map(len, layers))
    limits = [(-0.5, len(layers) - 0.5), (-widest / 2, widest / 2)]
    size = (1.8 * len(layers), 0.8 * widest + 0.6) if across else (2.4 * widest + 0.6, 0.9 * len(layers))
    figure = Figure(figsize=size)
    axes = figure.subplots()
    boxes = {}
    for name, place in places.items():
        kind = "input" if name in graph.inputs else "dynamical" if graph.nodes[name].drifts else "static"
        label = f"{name}\n{'×'.join(map(str, spaces[name].user_shape)) or 1}, {kind}"
        box = {"boxstyle": "round,pad=0.4", "facecolor": FILLS[kind], "edgecolor": "#555555"}
        boxes[name] = axes.text(place[0], place[1], label, ha="center", va="center", bbox=box).get_bbox_patch()
    for source, target in graph.wiring.edges:
        bend = (0.2 if across else 0.7) * (depths[target] - depths[source] > 1)  # go round the layers between
        arrow = {"arrowstyle": "-|>", "color": "#555555", "connectionstyle": f"arc3,rad={bend}"}
        axes.annotate(
            "", places[target], places[source], arrowprops=arrow | {"patchA": boxes[source], "patchB": boxes[target]}
        )
    horizontal, vertical = limits if across else reversed(limits)
    axes.set(xlim=horizontal, ylim=vertical[::-1])
    axes.set_axis_off()
    return figure
