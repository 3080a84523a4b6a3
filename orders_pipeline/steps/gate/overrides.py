"""Apply what people have decided about failing orders."""

from collections import defaultdict

from orders_pipeline.steps.gate.findings import Finding
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.tables import Table

OVERRIDDEN = "overridden: "  # starts the reason of a record that an override set aside


class Overrides:
    """An override holds for a version of an order, or else for one check of one batch."""

    def __init__(self, db: Session, ids: list[str]) -> None:
        self._db = db
        db.run(
            "delete from {ops}.quarantine where _batch_id in {ids} and reason like {earlier}",
            ids=ids,
            earlier=f"{OVERRIDDEN}%",
        )
        self._set_aside: dict[tuple[str, int], Row] = {}
        self._versions = defaultdict(list)
        for row in db.rows(
            """select d._batch_id, d._record, d._ingested_at, d.order_id, o.check_name, o.action
            from {staging}.int_orders_dedup d
            join {ops}.overrides o on o.order_id = d.order_id and o.updated_at = d.updated_at
            where d._batch_id in {ids} order by o.given_at""",
            ids=ids,
        ):
            self._versions[row["_batch_id"], row["check_name"], row["order_id"]].append(row)
        self._waived = set(
            db.tuples(
                """select _batch_id, check_name, order_id from {ops}.overrides
                where _batch_id in {ids} and updated_at is null""",
                ids=ids,
            )
        )

    def excuse(self, batch_id: str, finding: Finding) -> str | None:
        """`waived`, `kept` or `quarantined`, if someone has decided so."""
        key = (batch_id, finding.check, finding.order_id)
        if not (rows := self._versions.get(key)):
            return "waived" if key in self._waived else None
        if rows[-1]["action"] == "quarantined":
            reason = {"reason": f"{OVERRIDDEN}{finding.check}: {finding.detail}"}
            self._set_aside |= {(batch_id, row["_record"]): row | reason for row in rows}
        return str(rows[-1]["action"])

    def set_aside(self, quarantine: Table, stamp: Row) -> None:
        self._db.insert(quarantine, [row | stamp for row in self._set_aside.values()])
