"""A model's nodes, and how they are wired."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import networkx

from neurospec.errors import InputError, suggestion
from neurospec.spec.resolved import Spec
from neurospec.spec.unused import refuse_idle_overrides
from neurospec.symbolic.build import NodeBuilder
from neurospec.symbolic.mapping import Derivation, MappingError, derive_equivalent
from neurospec.symbolic.node import Node


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[str, ...]
    nodes: Mapping[str, Node]  # each after those that feed it
    wiring: networkx.DiGraph
    derivations: Mapping[str, Derivation]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.inputs, *self.nodes)

    def node(self, name: str) -> Node:
        if name not in self.nodes:
            what = f"{name!r} is an input, not a node." if name in self.inputs else f"There is no node {name!r}."
            raise InputError(what + suggestion(name, self.nodes))
        return self.nodes[name]

    def upstream(self, wanted: Iterable[str], given: Iterable[str] = ()) -> list[str]:
        """What must be known to compute `wanted`, in order. Nothing before a `given` name is needed."""
        needed, given = set(wanted), set(given)
        for name in reversed(self.names):
            if name in needed and name not in given:
                needed.update(self.wiring.predecessors(name))
        return [name for name in self.names if name in needed]

    def between(self, first: str, last: str) -> list[str]:
        """The nodes on any path from `first` to `last`, in order, without `first`."""
        if first not in self.names:
            raise InputError(f"There is no node or input {first!r}.{suggestion(first, self.names)}")
        downstream = networkx.descendants(self.wiring, first)
        if last not in downstream:
            raise InputError(f"{last!r} does not depend on {first!r}.")
        return [name for name in self.upstream([last]) if name in downstream]


def build_graph(spec: Spec) -> Graph:
    document = spec.document
    for name in document.nodes:
        if name in document.inputs or name in document.parameters:
            raise spec.error(f"{name!r} names both a node and an input or shared parameter.", ("nodes", name))
    builders = {name: NodeBuilder(spec, name) for name in document.nodes}
    refuse_idle_overrides(spec)
    nodes = {name: builder.build() for name, builder in builders.items()}
    derivations = {}
    for name, given in document.nodes.items():
        if (equivalence := given.equivalent_to) is None:
            continue
        path = ("nodes", name, "equivalent_to")
        if equivalence.node not in nodes:
            raise spec.error(f"There is no node {equivalence.node!r}.{suggestion(equivalence.node, nodes)}", path)
        try:
            nodes[name], derivations[name] = derive_equivalent(nodes[name], nodes[equivalence.node], equivalence)
        except MappingError as error:
            if error.unknown_name:  # parse again with nothing left open for it, to get the line and a suggestion
                NodeBuilder(spec, name, closed=frozenset([error.unknown_name])).build()
            raise spec.error(f"Cannot derive {name!r} from {equivalence.node!r}: {error}", path) from None

    wiring = networkx.DiGraph()
    wiring.add_nodes_from([*document.inputs, *nodes])
    wiring.add_edges_from((source, name) for name, node in nodes.items() for source in node.inputs.values())
    if not networkx.is_directed_acyclic_graph(wiring):
        cycle = [source for source, _ in networkx.find_cycle(wiring)]
        message = f"The nodes form a cycle: {' → '.join([*cycle, cycle[0]])}. Write feedback as states of one node."
        raise spec.error(message, ("nodes", cycle[0]))
    order = networkx.lexicographical_topological_sort(wiring, key=list(wiring).index)
    return Graph(tuple(document.inputs), {name: nodes[name] for name in order if name in nodes}, wiring, derivations)
