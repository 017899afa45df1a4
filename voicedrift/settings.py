"""Settings: `VOICEDRIFT_*` variables, and workspace defaults from `voicedrift.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from voicedrift.ages import seconds_in
from voicedrift.errors import BadSetting

Action = Literal["warn", "auto_recover", "block"]
Threshold = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Rate = Annotated[int, Field(gt=0)]

# What redis-py and kombu read alike: a login, a host, a database's number, and options for TLS.
_REDIS_URL = re.compile(
    r"redis(?P<tls>s)?://([^/?#;]*@)?[^@/?#;]*(/\d*)?(?(tls)([?&]ssl_\w+=[^&#;]*)*)"
)


class Settings(BaseModel):
    """Each field is read from `VOICEDRIFT_` plus its name in capitals."""

    model_config = ConfigDict(frozen=True)

    home: Path = Field(
        default_factory=lambda: user_data_path("voicedrift"),
        description="Data folder. Default: the platform's user data folder.",
    )
    config: Path | None = Field(
        None,
        description="Workspace file. Default: `voicedrift.toml` here, then in the data folder.",
    )
    database_url: str | None = Field(
        None,
        repr=False,
        description="`postgresql://…` or `sqlite:///…`. Default: SQLite in the data folder.",
    )
    broker_url: str | None = Field(
        None,
        repr=False,
        description="`redis://…` or `rediss://…`. Unset: the workers run inside the process.",
    )
    embedder: Literal["local", "voyage", "openai"] = Field(
        "local", description="Where `distance` comes from: `local`, `voyage` or `openai`."
    )
    embedding_model: str | None = Field(
        None, description="Default: `voyage-3-large` or `text-embedding-3-large`."
    )
    voyage_base_url: str | None = Field(None, description="Another address for the Voyage API.")
    embedding_timeout: Seconds = Field(10, description="Seconds allowed for one embedding request.")
    embedding_rpm: Rate = Field(2000, description="Embedding requests a minute, over all workers.")
    embedding_tpm: Rate | None = Field(
        None, description="Embedding tokens a minute, over all workers."
    )
    llm_model: str | None = Field(
        None, description="Chat model for scenarios and recovery. Unset: no LLM is called."
    )
    llm_timeout: Seconds = Field(120, description="Seconds allowed for one LLM request.")
    llm_rpm: Rate | None = Field(None, description="LLM requests a minute, over all workers.")
    llm_tpm: Rate | None = Field(None, description="LLM tokens a minute, over all workers.")
    api_key: SecretStr | None = Field(None, description="An admin key that `serve` accepts.")
    flower_auth: SecretStr | None = Field(
        None, description="`user:password` for Flower. Default: a new password, printed at start."
    )
    store_text: bool = Field(True, description="`false` stores verdicts without the reply's text.")
    retention: float | None = Field(
        None, description="Delete replies older than this: `12h`, `30d`, `8w`. Unset: keep them."
    )
    max_backlog: Rate = Field(
        20_000, description="Waiting replies past which callers are told to slow down."
    )

    @field_validator("home", "config")
    @classmethod
    def _expanded(cls, path: Path) -> Path:
        return path.expanduser()

    @field_validator("retention", mode="before")
    @classmethod
    def _hours_or_more(cls, age: str) -> float:
        # Not minutes: whoever writes 6m means months, and would lose everything.
        seconds = seconds_in(age) if age.strip().endswith(("h", "d", "w")) else None
        if seconds is None or seconds < 3600:
            raise ValueError("it must be an hour or more, in hours, days or weeks: 12h, 30d or 8w")
        return seconds

    @field_validator("broker_url")
    @classmethod
    def _redis_only(cls, url: str) -> str:
        from redis.connection import parse_url

        if not url.startswith(("redis://", "rediss://")):
            raise ValueError("it must start with redis:// or rediss://")
        try:
            parse_url(url)
        except ValueError:
            raise ValueError("it must look like redis://host:6379/0") from None
        if not _REDIS_URL.fullmatch(url):
            raise ValueError(
                "it must look like redis://:password@host:6379/0, with the password "
                "percent-encoded and no options but ssl_* after rediss://"
            )
        return url

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: str) -> str:
        scheme, _, rest = url.partition("://")
        if scheme in ("postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg2"):
            return f"postgresql+psycopg://{rest}"
        if scheme != "sqlite" or rest.lstrip("/") in ("", ":memory:"):
            raise ValueError("it must look like postgresql://user@host/name or sqlite:///file")
        return url


class _Environment(BaseSettings, Settings):
    """The settings as the variables give them. An empty variable counts as unset."""

    model_config = SettingsConfigDict(
        alias_generator=lambda name: f"VOICEDRIFT_{name.upper()}",
        case_sensitive=True,
        env_ignore_empty=True,
        validate_default=False,
    )


class Workspace(BaseModel):
    """What a persona's contract falls back on."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    threshold: Threshold = 0.30
    action_on_alert: Action = "warn"


@cache
def settings() -> Settings:
    try:
        return _Environment()
    except ValidationError as error:
        name, problem = _first_problem(error)
        raise BadSetting(f"{name} is not valid: {problem}.") from None


@cache
def workspace() -> Workspace:
    usual = (Path("voicedrift.toml"), settings().home / "voicedrift.toml")
    path = settings().config or next((path for path in usual if path.is_file()), None)
    if path is None:
        return Workspace()
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for key in ("engine", "pipeline", "drift_detection"):
            if table and key not in table:
                raise ValueError("it has no [engine.pipeline.drift_detection] table")
            table = table.get(key, {})
        return Workspace.model_validate(table)
    except ValidationError as error:
        name, problem = _first_problem(error)
        raise BadSetting(f"`{name}` in {path} is not valid: {problem}.") from None
    except (OSError, ValueError, AttributeError) as error:
        raise BadSetting(f"{path} cannot be read as a workspace file: {error}.") from None


def _first_problem(error: ValidationError) -> tuple[str, str]:
    first = error.errors()[0]
    problem = first["msg"].removeprefix("Value error, ")
    return ".".join(map(str, first["loc"])), problem[0].lower() + problem[1:]
