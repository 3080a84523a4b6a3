"""dbt in a process of its own, kept for the length of a run.

Importing dbt takes two seconds, which here overlap with the fetch, and the parsed manifest
is reused by every call. Only this module and `shortcuts` use dbt's Python objects.
"""

import dataclasses
import gc
import json
import os
import pickle
import queue
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Any

from orders_pipeline.dbt import shortcuts
from orders_pipeline.dbt.process import write_whole

_manifests: dict[str, bytes] = {}
_fresh: dict[str, Any] = {}


def _describe(node: Any) -> dict[str, Any]:
    config = node.config
    return {
        "id": node.unique_id,
        "name": node.name,
        "kind": str(node.resource_type),
        "description": node.description.strip(),
        "schema": getattr(node, "schema", ""),
        "alias": getattr(node, "alias", node.name),
        "selector": ".".join(node.fqn),
        "parents": list(getattr(getattr(node, "depends_on", None), "nodes", [])),
        "columns": [[c.name, c.data_type or "", c.description] for c in node.columns.values()],
        "ephemeral": getattr(config, "materialized", "") == "ephemeral",
        "severity": str(getattr(config, "severity", "error")).lower(),
        "guards_key": bool(config.meta.get("key")),
        "attached_to": getattr(node, "attached_node", None),
        "sql": getattr(node, "raw_code", ""),
    }


def _invoke(args: list[str], manifest: Any = None) -> Any:
    from dbt.cli.main import dbtRunner

    try:
        return dbtRunner(manifest).invoke(args)
    finally:
        if connections := sys.modules.get("dbt.adapters.duckdb.connections"):
            manager = connections.DuckDBConnectionManager
            if manager._ENV:  # it would keep the file locked against the next step
                manager._ENV.close()
            manager.close_all_connections()


def _manifest(request: dict[str, Any]) -> Any:
    """dbt changes the manifest as it compiles, so each call gets its own copy."""
    from dbt.contracts.graph.manifest import Manifest

    fingerprint, cache = request["fingerprint"], Path(request["cache"])
    stored = cache / "manifest.pickle"
    if fingerprint not in _manifests and stored.exists():
        _manifests[fingerprint] = stored.read_bytes()
    if fingerprint not in _manifests:
        parsed = _invoke(
            ["parse", "--no-partial-parse", *request["flags"], "--vars", request["parse_vars"]]
        )
        if not parsed.success:
            raise RuntimeError(str(parsed.exception))
        # By field: the manifest's own pickling passes its arguments in the wrong order.
        public = {f.name for f in dataclasses.fields(Manifest) if f.name[0] != "_"}
        fields = {name: value for name, value in vars(parsed.result).items() if name in public}
        _manifests[fingerprint] = pickle.dumps(fields)
    manifest = _fresh.pop(fingerprint, None) or Manifest(**pickle.loads(_manifests[fingerprint]))
    if not (cache / "graph.json").exists():
        write_whole(stored, _manifests[fingerprint])
        nodes = [*manifest.sources.values(), *manifest.nodes.values()]
        write_whole(cache / "graph.json", json.dumps([_describe(node) for node in nodes]).encode())
    return manifest


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    os.environ.update(request["environment"])
    shortcuts.keep_templates_in(Path(request["cache"]) / "templates")
    import_module(f"dbt.adapters.{request['adapter']}")
    manifest = _manifest(request)
    if not request["args"]:
        _fresh[request["fingerprint"]] = manifest
        return {}
    with shortcuts.already_validated():
        outcome = _invoke([*request["args"], *request["flags"]], manifest)
    if outcome.exception:
        raise RuntimeError(str(outcome.exception))
    return {
        "results": [
            {
                "id": result.node.unique_id,
                "status": str(result.status),
                "message": result.message or "",
                "seconds": result.execution_time,
                "compiled": getattr(result.node, "compiled_code", None) or "",
            }
            for result in outcome.result
        ]
    }


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever dbt prints must not mix with the replies
    requests: queue.Queue[str] = queue.Queue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        os._exit(0)  # the run is gone, and its write lock with it

    threading.Thread(target=listen, daemon=True).start()
    gc.disable()  # imports make only long-lived objects; collecting among them costs a third
    shortcuts.import_dbt()
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    while True:
        request = json.loads(requests.get())
        try:
            reply = _answer(request)
        except Exception as error:
            reply = {"error": str(error)}
        if request["reply"]:
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
