"""A model's nodes, and how they are wired."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import networkx
from sympy import Symbol

from neurospec.errors import InputError, SpecError, suggestion
from neurospec.spec.resolved import Spec
from neurospec.spec.schema import Equivalence
from neurospec.spec.statements import TextError
from neurospec.spec.unused import refuse_idle_overrides
from neurospec.symbolic.build import NodeBuilder
from neurospec.symbolic.mapping import Derivation, MappingError, derive_equivalent, with_derived
from neurospec.symbolic.node import Node

OBSERVER, CHANGE = "observer", "change"  # a node that gives d′, and its input that takes a change in responses


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[str, ...]
    nodes: Mapping[str, Node]  # each after those that feed it
    wiring: networkx.DiGraph
    derivations: Mapping[str, Derivation]
    silent_keys: frozenset[str] = frozenset()  # parameters whose value of 0 has taken noise out of the equations

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.inputs, *self.nodes)

    def node(self, name: str) -> Node:
        if name not in self.nodes:
            what = f"{name!r} is an input, not a node." if name in self.inputs else f"There is no node {name!r}."
            raise InputError(what + suggestion(name, self.nodes))
        return self.nodes[name]

    @property
    def judged(self) -> str | None:
        """The node whose change the spec's observer judges, if it has an observer."""
        inputs = self.nodes[OBSERVER].inputs if OBSERVER in self.nodes else {}
        return next((source for name, source in inputs.items() if str(name) == CHANGE), None)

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
        if equivalence.node not in nodes:
            message = f"There is no node {equivalence.node!r}.{suggestion(equivalence.node, nodes)}"
            raise spec.error(message, ("nodes", name, "equivalent_to"))
        nodes[name], derivations[name] = _derived(spec, nodes[name], nodes[equivalence.node], equivalence)

    wiring = networkx.DiGraph()
    wiring.add_nodes_from([*document.inputs, *nodes])
    wiring.add_edges_from((source, name) for name, node in nodes.items() for source in node.inputs.values())
    if not networkx.is_directed_acyclic_graph(wiring):
        cycle = [source for source, _ in networkx.find_cycle(wiring)]
        message = f"The nodes form a cycle: {' → '.join([*cycle, cycle[0]])}. Write feedback as states of one node."
        raise spec.error(message, ("nodes", cycle[0]))
    order = networkx.lexicographical_topological_sort(wiring, key=list(wiring).index)
    return Graph(tuple(document.inputs), {name: nodes[name] for name in order if name in nodes}, wiring, derivations)


def _derived(spec: Spec, network: Node, source: Node, equivalence: Equivalence) -> tuple[Node, Derivation]:
    """From the node's own equations if they have the mapping's form, and otherwise from the latest that had."""
    try:
        derivation = derive_equivalent(network, source, equivalence)
        return derivation.network, derivation
    except MappingError as error:
        failure, derived = error, frozenset[Symbol]()
    for equations in equivalence.equations:
        try:
            base = NodeBuilder(spec, network.name, earlier=equations).build()
            derivation = replace(derive_equivalent(base, source, equivalence), is_inherited=True)
        except (MappingError, SpecError, TextError):
            continue
        try:
            return with_derived(network, source, derivation.filled), derivation
        except MappingError as error:
            failure, derived = error, frozenset(derivation.filled)
            break
    if failure.unknown_name:  # parse again with nothing left open for it, to get the line and a suggestion
        NodeBuilder(spec, network.name, closed=frozenset([failure.unknown_name]), derived=derived).build()
    message = f"Cannot derive {network.name!r} from {source.name!r}: {failure}"
    raise spec.error(message, ("nodes", network.name, "equivalent_to"))
