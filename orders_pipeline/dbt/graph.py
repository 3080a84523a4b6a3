"""The dbt project's nodes, and which step of the chain runs each."""

from collections.abc import Iterable
from functools import cached_property

import msgspec

PUBLISHED_FROM = ("model.orders.int_orders_dedup", "model.orders.int_order_lines_dedup")
REPORT = "model.orders.sales_report"


class Node(msgspec.Struct, frozen=True):
    id: str
    name: str
    kind: str
    description: str
    schema: str
    alias: str
    selector: str
    parents: list[str]
    columns: list[tuple[str, str, str]]
    ephemeral: bool
    severity: str
    guards_key: bool
    attached_to: str | None
    sql: str


class Graph:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = {node.id: node for node in nodes}

    def _with_ancestors(self, ids: Iterable[str]) -> set[str]:
        found = {id_ for id_ in ids if id_ in self.nodes}
        for id_ in list(found):
            found |= self._with_ancestors(self.nodes[id_].parents)
        return found

    @cached_property
    def _before_gate(self) -> set[str]:
        raw = (id_ for id_ in self.nodes if id_.startswith("source.orders.raw."))
        return self._with_ancestors([*PUBLISHED_FROM, *raw])

    @cached_property
    def _for_report(self) -> set[str]:
        return self._with_ancestors([REPORT])

    def step_of(self, node: Node) -> str:
        """The chain runs what the facts and the report need. The rest holds up neither."""
        if node.kind == "test":
            ours = [id_ for id_ in self._stored(node.parents) if id_ not in self._before_gate]
            gates = node.parents and all(self._is_reference_data(id_) for id_ in ours)
            return "quality" if gates and len(ours) < len(self._stored(node.parents)) else "models"
        if node.id in self._before_gate:
            return "transform"
        return "report" if node.id in self._for_report else "models"

    def _is_reference_data(self, id_: str) -> bool:
        return self.nodes[id_].kind == "source" and not id_.startswith("source.orders.marts.")

    def _stored(self, ids: Iterable[str]) -> list[str]:
        """Ephemeral models leave nothing behind, so look through them."""
        return [
            stored
            for id_ in ids
            for stored in (
                self._stored(self.nodes[id_].parents) if self.nodes[id_].ephemeral else [id_]
            )
        ]

    def parents(self, node: Node) -> list[Node]:
        return [self.nodes[id_] for id_ in self._stored(node.parents)]

    def models(self, step: str | None = None) -> list[Node]:
        return self._of(("model", "seed", "snapshot"), step)

    def tests(self, step: str | None = None) -> list[Node]:
        return self._of(("test",), step)

    def _of(self, kinds: tuple[str, ...], step: str | None) -> list[Node]:
        return [
            node
            for node in self.nodes.values()
            if node.kind in kinds and not node.ephemeral and step in (None, self.step_of(node))
        ]
