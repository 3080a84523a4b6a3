"""Where orders come from. The named kinds are presets of these same keys."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from orders_pipeline import schema
from orders_pipeline.settings.presets import PRESETS
from orders_pipeline.settings.values import HttpUrl, Identifier, Secret, Section, ZoneName


class Auth(Section):
    type: Literal["oauth", "bearer", "basic", "header", "oauth1", "none"] = "none"
    header: str | None = None
    token_url: str = "/oauth/token"
    credentials_in: Literal["body", "basic"] = "body"
    scope: str | None = None


class Paging(Section):
    type: Literal["cursor", "next_url", "link", "offset", "page", "none"] = "none"
    param: str | None = None  # carries the cursor, offset or page number; defaults to the type
    next: str | None = None
    size_param: str | None = None
    size: int = Field(100, ge=1)
    first_page: int = 1

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.type in ("cursor", "next_url") and not self.next:
            raise ValueError(f"{self.type} paging needs `next`: where a reply names its next page")
        return self


class Window(Section):
    updated_since: str | None = None
    updated_before: str | None = None
    created_since: str | None = None
    created_before: str | None = None
    format: str = Field("rfc3339", pattern=r"^(rfc3339|epoch|epoch_ms|.*%.*)$")
    timezone: ZoneName = "UTC"
    since_inclusive: bool = True
    before_inclusive: bool = False

    @model_validator(mode="after")
    def _paired(self) -> Self:
        for kind in ("updated", "created"):
            if bool(getattr(self, f"{kind}_since")) != bool(getattr(self, f"{kind}_before")):
                raise ValueError(f"set both {kind}_since and {kind}_before, or neither")
        return self

    @property
    def filters_updated(self) -> bool:
        return self.updated_since not in (None, self.created_since)


class FieldRule(Section):
    """How one value is read from a record. A bare string is its path."""

    path: str | None = None
    default: str | None = None
    minor_units: bool = False
    negate: bool = False
    optional: bool = False
    null_if: str | None = None
    html: bool = False
    format: str | None = None
    type: schema.Kind = "text"  # read for extra fields only

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


def _refuse_unknown(fields: dict[str, FieldRule], known: list[str], key: str) -> None:
    for name in fields.keys() - set(known):
        raise ValueError(f"{key}.{name} is not a field; choose from {', '.join(known)}")


class Lines(Section):
    path: str
    fields: dict[str, FieldRule]


class Catalogue(Section):
    path: str
    records: str = ""
    fields: dict[str, FieldRule] = {}


class Limits(Section):
    reply_megabytes: int = Field(64, ge=1)
    pages: int = Field(100_000, ge=1)
    wait_seconds: float = Field(300, ge=0)


CUSTOMER_FIELDS = {f"customer_{c.name.removeprefix('customer_')}": c for c in schema.CUSTOMER}


class SourceSettings(Section):
    kind: Literal["orders_api", "rest", "woocommerce", "shopify"] = "orders_api"
    url: HttpUrl | None = None
    client_id: str | None = None
    client_secret: Secret | None = None
    secret_id: str | None = None
    secret_expires: date | None = None

    concurrency: int = Field(6, ge=1, le=64)
    requests_per_second: float | None = Field(None, gt=0)
    timeout_seconds: float = Field(60, gt=0)
    attempts: int = Field(6, ge=1)
    backoff_seconds: float = Field(0.5, ge=0)
    rate_limit_reset: Literal["epoch", "seconds", "milliseconds"] = "epoch"
    limits: Limits = Limits()

    path: str = ""
    method: Literal["GET", "POST"] = "GET"
    body: dict[str, Any] = {}
    order_path: str | None = Field(None, pattern=r"\{id\}")
    health_path: str | None = None
    reach_days: int | None = Field(None, ge=1)
    api_version: str = Field("2026-04", pattern=r"^\d{4}-\d{2}$")
    params: dict[str, str | list[str]] = {}
    deleted_params: dict[str, str] = {}
    auth: Auth = Auth()
    paging: Paging = Paging()
    window: Window = Window()
    records: str = ""
    total: str | None = None
    timezone: ZoneName | None = None
    fields: dict[str, FieldRule] = {}
    lines: Lines | None = None
    statuses: dict[str, str] = {}
    extra_fields: dict[Identifier, FieldRule] = {}
    catalogue: Catalogue | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        preset = PRESETS.get(str(given.get("kind", "orders_api")), {})
        if given.get("kind") == "woocommerce" and str(given.get("url")).startswith("http:"):
            preset = merge(preset, {"auth": {"type": "oauth1"}})  # it takes Basic only over TLS
        merged = merge(preset, given)
        if isinstance(fields := given.get("fields"), dict):  # a rule is replaced whole
            merged["fields"] |= fields
        return merged

    @model_validator(mode="after")
    def _complete(self) -> Self:
        order = [column.name for column in schema.ORDER]
        _refuse_unknown(self.fields, [*order, *CUSTOMER_FIELDS], "fields")
        if self.lines:
            _refuse_unknown(self.lines.fields, [c.name for c in schema.LINE], "lines.fields")
        if self.catalogue:
            known = [column.name for column in schema.PRODUCT]
            _refuse_unknown(self.catalogue.fields, known, "catalogue.fields")
        taken = {c.name for c in schema.staged_files(schema.ORDER)["orders"]}
        for name in self.extra_fields:
            if name in {*taken, *CUSTOMER_FIELDS, "customer", "lines"} or name.startswith("_"):
                raise ValueError(f"extra_fields.{name} is a name that the pipeline uses")
        if self.kind == "rest":
            self._check_rest()
        if self.url and self.auth.type != "none" and not (self.client_secret or self.secret_id):
            login = self.kind == "rest" and self.auth.type == "basic" and self.client_id
            if not login:  # some APIs take their key as the user name, with no password
                raise ValueError("set client_id and client_secret, or secret_id")
        if self.auth.type == "header" and not self.auth.header:
            raise ValueError("auth.header must name the header that carries the key")
        return self

    def _check_rest(self) -> None:
        if not (self.window.updated_since or self.window.created_since):
            raise ValueError("window must name the API's updated_* or created_* parameters")
        for name in ("order_id", "order_date", "status", "currency"):
            if name not in self.fields:
                raise ValueError(f"fields.{name} is required: give its path, or {{default: ...}}")
        if self.window.filters_updated and "updated_at" not in self.fields:
            raise ValueError("fields.updated_at is required with window.updated_since")
        if not ("total" in self.fields or "subtotal" in self.fields or self.lines):
            raise ValueError("fields.total is required, unless lines are mapped")

    @property
    def has_lines(self) -> bool:
        return self.kind == "orders_api" or self.lines is not None

    @property
    def order_columns(self) -> tuple[schema.Column, ...]:
        extras = (
            schema.Column(name, rule.type, f"The source's {rule.path}.", width=4096)
            for name, rule in self.extra_fields.items()
        )
        return (*schema.ORDER, *extras)


def nested(keys: list[str], value: Any) -> Any:
    return {keys[0]: nested(keys[1:], value)} if keys else value


def merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both else value
    return merged
