"""How dagster-dbt is to turn the project's nodes into assets and checks."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg
from dagster_dbt import (
    DagsterDbtTranslator,
    DagsterDbtTranslatorSettings,
    DbtProject,
    build_dbt_asset_specs,
)

from orders_pipeline.dbt.graph import REPORTING, Node
from orders_pipeline.dbt.project import Project

Props = Mapping[str, Any]
GATE = ("ops", "quality_gate")


class Translator(DagsterDbtTranslator):
    """A node's own `meta.dagster`, group and owners come first; the rest is as for our assets."""

    def __init__(self, project: Project, partitions: dg.PartitionsDefinition) -> None:
        super().__init__(
            DagsterDbtTranslatorSettings(
                enable_duplicate_source_asset_keys=True, enable_source_metadata=False
            )
        )
        self._ours, self._graph, self._partitions = project.settings, project.graph, partitions
        self.manifest = json.loads(project.parse.manifest_path.read_bytes())
        self.project = DbtProject(
            project.parse.project_dir,
            target_path=project.parse.folder,
            profiles_dir=project.profiles_dir(),
            profile="orders",
            target="main",
        )

    def get_asset_key(self, dbt_resource_props: Props) -> dg.AssetKey:
        """Keys use the default schema names, so that history survives a change of settings."""
        node = self._graph.nodes[dbt_resource_props["unique_id"]]
        if table := self._graph.own_table(node):
            return dg.AssetKey(self._ours.dagster.key(table.role, table.name))
        if node.kind == "source" or "asset_key" in node.config.meta.get("dagster", {}):
            return super().get_asset_key(dbt_resource_props)
        roles = {name: role for role, name in self._ours.schemas}
        name = (
            node.alias if dbt_resource_props.get("version") or node.name in REPORTING else node.name
        )
        return dg.AssetKey(self._ours.dagster.key(roles.get(node.schema, node.schema), name))

    def get_group_name(self, dbt_resource_props: Props) -> str:
        return super().get_group_name(dbt_resource_props) or self._ours.dagster.name("orders")

    def get_owners(self, dbt_resource_props: Props) -> Sequence[str]:
        return super().get_owners(dbt_resource_props) or self._ours.owners

    def get_partitions_def(self, dbt_resource_props: Props) -> dg.PartitionsDefinition:
        return self._partitions

    def get_asset_spec(self, manifest: Props, unique_id: str, project: Any) -> dg.AssetSpec:
        spec, node = (
            super().get_asset_spec(manifest, unique_id, project),
            self._graph.nodes[unique_id],
        )
        hidden = {self.key_of(p) for p in self._graph.parents(node) if self._hides(node, p)}
        return spec.replace_attributes(deps=[d for d in spec.deps if d.asset_key not in hidden])

    def _hides(self, node: Node, parent: Node) -> bool:
        """The ledger is no asset, and staging that looks at the marts would make a cycle."""
        table = self._graph.own_table(parent)
        is_early = node in self._graph.models("transform") or node in self._graph.tests("quality")
        return bool(table and table.role in ("ops", "audit")) or (
            is_early and self._graph.follows_the_gate(parent)
        )

    def key_of(self, node: Node) -> dg.AssetKey:
        return self.get_asset_key(self.get_resource_props(self.manifest, node.id))

    def get_asset_check_spec(
        self, asset_spec: dg.AssetSpec, manifest: Props, unique_id: str, project: Any
    ) -> dg.AssetCheckSpec | None:
        """For `@dbt_assets`, which has the added models and the tests that follow them."""
        if (test := self._graph.nodes[unique_id]) not in self._graph.tests("models"):
            return None
        spec = self.check_of(test)
        return spec if spec.asset_key == asset_spec.key else None

    def check_of(self, test: Node) -> dg.AssetCheckSpec:
        parents = [p for p in self._graph.parents(test) if not self._hides(test, p)]
        subject = self._subject(test, parents)
        key = self.key_of(subject) if subject else dg.AssetKey(self._ours.dagster.key(*GATE))
        holds_up_others = test in self._graph.tests("quality") or subject in self._added
        return dg.AssetCheckSpec(
            self._graph.check_names[test.id],
            asset=key,
            description=test.description or test.config.meta.get("description"),
            additional_deps={self.key_of(parent) for parent in parents} - {key},
            blocking=holds_up_others and self._graph.severity(test) == "error",
            metadata={"dagster_dbt/unique_id": test.id},
            partitions_def=self._partitions,
        )

    @property
    def _added(self) -> list[Node]:
        return self._graph.models("models")

    def _subject(self, test: Node, parents: list[Node]) -> Node | None:
        """The asset of ours that shows the test. An added model comes first, being built last."""
        named = test.config.meta.get("dagster", {}).get("ref", {}).get("name")
        assets = [p for p in parents if p.kind != "source" or self._graph.own_table(p)]
        return min(
            assets,
            key=lambda p: (p.name != named, p.id != test.attached_node, p not in self._added, p.id),
            default=None,
        )

    def asset_specs(self) -> dict[str, dg.AssetSpec]:
        """By node id, and without the manifest that dagster-dbt attaches to each."""
        specs = build_dbt_asset_specs(
            manifest=self.manifest, dagster_dbt_translator=self, project=self.project
        )
        return {
            spec.metadata["dagster_dbt/unique_id"]: spec.replace_attributes(
                metadata={k: v for k, v in spec.metadata.items() if "dagster_dbt/" not in k}
            )
            for spec in specs
        }
