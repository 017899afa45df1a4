"""Personas, their contracts, and the builds and versions of their fingerprints."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict, Field, field_validator

from voicedrift.models.pagination import Page
from voicedrift.personas import builds, calibration
from voicedrift.personas import queries as persona_queries
from voicedrift.personas import service as persona_service
from voicedrift.personas.builds import BuildStatus
from voicedrift.personas.calibration import Calibration
from voicedrift.personas.queries import Likeness, PersonaDetail, PersonaSummary
from voicedrift.personas.service import ContractInForce
from voicedrift.schemas import ContractChange, Example, Id, Sources
from voicedrift.tasks.fingerprint import start_build
from voicedrift.web.api import access
from voicedrift.web.api.inputs import NoFilter, PathId, Whole

router = access.router_for(access.ReviewKey, "personas")
admin_router = access.router_for(access.AdminKey, "personas")


class BuildSources(Sources):
    """What a fingerprint is built from. In a rebuild, whatever is left out stays."""

    @field_validator("examples", mode="before", json_schema_input_type=list[Example | str] | None)
    @classmethod
    def _plain_texts_too(cls, examples: object) -> object:
        if not isinstance(examples, list):
            return examples
        return [{"text": each} if isinstance(each, str) else each for each in examples]


class NewPersona(BuildSources):
    name: Id
    contract: ContractChange = ContractChange()


class Rebuild(BuildSources):
    forget: bool = Field(False, exclude=True, description="Drop what `calibrate` has learnt.")


class Rollback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int | None = Field(None, ge=1, description="Default: the one before.")


class LikenessFilter(NoFilter):
    persona: list[Id] = Field([], description="Default: all.")


@router.get("/personas")
def list_personas(_: Whole, key: access.Caller) -> Page[PersonaSummary]:
    return Page.whole(persona_queries.summaries(key.reach))


@router.post("/personas", status_code=202)
def add_persona(body: NewPersona, response: Response, key: access.Caller) -> BuildStatus:
    """Store a persona and start its first build. Poll the `Location` header's path."""
    key.reach.require(body.name)
    sources = Sources(**{name: getattr(body, name) for name in Sources.model_fields})
    return _publish(builds.add(body.name, sources, body.contract), response)


@router.get("/personas/{name}")
def read_persona(name: PathId) -> PersonaDetail:
    return persona_queries.detail(name)


@admin_router.delete("/personas/{name}", status_code=204)
def remove_persona(name: PathId) -> None:
    """Remove a persona. Its verdicts stay until they are purged."""
    persona_service.remove(name)


@router.patch("/personas/{name}/contract")
def change_contract(name: PathId, change: ContractChange) -> ContractInForce:
    """Change a contract. `recent` says how many of the latest replies it would have hit."""
    return persona_service.set_contract(name, change)


@router.post("/personas/{name}/builds", status_code=202)
def rebuild_persona(
    name: PathId, response: Response, changed: Rebuild | None = None
) -> BuildStatus:
    """Start a new build. The active version stays until the new one is ready."""
    changed = changed or Rebuild()
    return _publish(builds.rebuild(name, changed, changed.forget), response)


@router.get("/builds/{id}")
def read_build(id: PathId, key: access.Caller) -> BuildStatus:
    return builds.status(id, key.reach)


@router.post("/personas/{name}/rollback")
def roll_back_persona(name: PathId, body: Rollback | None = None) -> PersonaDetail:
    """Make another fingerprint version the active one."""
    persona_service.rollback(name, body.version if body else None)
    return persona_queries.detail(name)


@router.post("/personas/{name}/calibrate")
def calibrate_persona(name: PathId) -> Calibration:
    """Learn a new fingerprint version from stored traffic and its labels, and activate it."""
    return calibration.calibrate(name, calibration.stored(name))


@router.get("/likenesses")
def compare_personas(
    wanted: Annotated[LikenessFilter, Query()], key: access.Caller
) -> Page[Likeness]:
    """How alike each pair of the named personas, or of all, sounds: from 0 to 1."""
    return Page.whole(persona_queries.compare(wanted.persona, key.reach))


def _publish(build_id: str, response: Response) -> BuildStatus:
    response.headers["Location"] = f"/v1/builds/{build_id}"
    return start_build(build_id)
