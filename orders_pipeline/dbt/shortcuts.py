"""Work that dbt repeats on every call and that cannot change a result, left out in the worker.

These reach into dbt-core 1.11. Each saves a tenth of a second or more per run.
"""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2

template_cache = jinja2.FileSystemBytecodeCache(".")
_compiled: dict[str, Any] = {}


def import_dbt() -> None:
    import dbt.mp_context

    # dbt only takes locks from it, and the default kind starts a process to watch over them.
    dbt.mp_context._MP_CONTEXT = multiprocessing.get_context("fork")  # type: ignore[assignment]

    import dbt.cli.main
    from dbt_common.behavior_flags import BehaviorFlagRendered
    from dbt_common.clients.jinja import MacroFuzzEnvironment
    from dbt_common.events.event_manager import EventManager

    # For a label in a warning, it reads the source of every frame on the stack.
    _replace(BehaviorFlagRendered, "_default_source", staticmethod(lambda: "dbt"))

    fire, compile_template = EventManager.fire_event, MacroFuzzEnvironment.compile

    def fire_unless_debug(self: Any, event: Any, level: Any = None, **options: Any) -> None:
        if (level or event.level_tag()) != "debug":  # no log of the worker's takes those
            fire(self, event, level, **options)

    def compile_once(self: Any, source: Any, *args: Any, **options: Any) -> Any:
        if args or options or not isinstance(source, str):
            return compile_template(self, source, *args, **options)
        key = f"{type(self)} {source}"
        if key not in _compiled:
            bucket = template_cache.get_bucket(self, key, None, source)
            if bucket.code is None:
                bucket.code = compile_template(self, source)
                template_cache.set_bucket(bucket)
            _compiled[key] = bucket.code
        return _compiled[key]

    _replace(EventManager, "fire_event", fire_unless_debug)
    _replace(MacroFuzzEnvironment, "compile", compile_once)


def _replace(owner: Any, name: str, replacement: Any) -> Any:
    """Raises if dbt no longer has it."""
    original = vars(next(cls for cls in owner.__mro__ if name in vars(cls)))[name]
    setattr(owner, name, replacement)
    return original


def keep_templates_in(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    template_cache.directory = str(folder)


@contextmanager
def already_validated() -> Iterator[None]:
    """The parse checked these very files against JSON schemas, which are slow to build."""
    from dbt_common.dataclass_schema import dbtClassMixin

    original = _replace(dbtClassMixin, "validate", classmethod(lambda cls, data: None))
    try:
        yield
    finally:
        _replace(dbtClassMixin, "validate", original)
