"""Starting a build, and following it."""

import time
from datetime import datetime
from itertools import cycle
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import Session, col, func, select

from voicedrift import providers
from voicedrift.coordination.leases import RESEND_SECONDS
from voicedrift.errors import BadSetting, Conflict, InvalidInput, NotFound
from voicedrift.models import Build, Member, Persona, StoredFingerprint
from voicedrift.models.database import reading, writing
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.personas import contracts, scenarios
from voicedrift.personas.fingerprints import lineage, lock_new_or_old, lock_persona
from voicedrift.schemas import ContractChange, Sources
from voicedrift.settings import settings
from voicedrift.voice import MINIMUM_REPLIES
from voicedrift.voice.language import language_of

_NAME_CHARS = 100


class BuildStatus(BaseModel):
    id: str
    persona: str
    created_at: datetime
    state: str = Field(description="`building`, `finished` or `failed`.")
    members: int
    done: int
    version: int | None
    error: str | None
    notes: list[str]


def check_name(name: str) -> None:
    valid = name.isprintable() and name == name.strip() and name.strip(".") and "/" not in name
    if not valid or len(name) > _NAME_CHARS:
        raise InvalidInput(
            f"A persona's name takes 1 to {_NAME_CHARS} printable characters, "
            "with no slash and no space at either end."
        )


def add(name: str, sources: Sources, change: ContractChange) -> str:
    """Store a new persona and its first build. The caller publishes the build's id."""
    check_name(name)
    members = _plan(sources)
    with writing() as db:
        persona = lock_new_or_old(db, name)
        if persona.fingerprint_id:
            raise Conflict(
                f"Persona {name!r} exists already; change it with `voicedrift persona rebuild` "
                "or `voicedrift persona set`."
            )
        contracts.amend(persona, change)
        return _store(db, name, sources, members)


def rebuild(name: str, changed: Sources, forget: bool = False) -> str:
    """Like `add`, from the active version's sources and whatever `changed` gives anew."""
    with reading() as db:
        active = db.scalar(select(Persona.fingerprint_id).where(Persona.name == name))
        last = behind(db, lineage(db, active)) or latest(db, name)
    if last is None:
        raise contracts.unknown(name)
    sources = Sources.model_validate(last.sources | changed.model_dump(exclude_none=True))
    members = _plan(sources)
    with writing() as db:
        lock_persona(db, name)
        return _store(db, name, sources, members, forget)


def behind(db: Session, versions: list[StoredFingerprint]) -> Build | None:
    """The build, or the record of the import, that a `lineage` began with."""
    if not versions:
        return None
    return latest(db, versions[-1].persona, Build.version == versions[-1].version)


def latest(db: Session, name: str, *conditions: Any) -> Build | None:
    query = select(Build).where(Build.persona == name, *conditions)
    return db.exec(query.order_by(col(Build.created_at).desc()).limit(1)).first()


def status(build_id: str, reach: Reach = EVERY_PERSONA) -> BuildStatus:
    waiting = select(func.count()).where(
        Member.build_id == build_id, col(Member.due_at).is_not(None)
    )
    with reading() as db:
        build = db.get(Build, build_id)
        if build is None or build.persona not in reach:
            raise NotFound(f"There is no build {build_id!r}; its persona may have been removed.")
        return BuildStatus(**build.model_dump(), done=build.members - db.exec(waiting).one())


def _plan(sources: Sources) -> list[dict[str, Any]]:
    """The build's members. Refuses here what could only fail later."""
    providers.embedder()
    examples, prompt = sources.examples or [], (sources.prompt or "").strip()
    members: list[dict[str, Any]] = [
        {"kind": "example", "text": example.text, "group": example.group} for example in examples
    ]
    if prompt and (providers.llm_configured() or not examples):
        _require_llm()
        language = language_of(" ".join(e.text for e in examples[:50]) or prompt)
        members += _from_prompt(prompt, scenarios.choose(sources.sample_prompts or []), language)
    elif len(examples) < MINIMUM_REPLIES:
        raise InvalidInput(
            f"A fingerprint needs at least {MINIMUM_REPLIES} example replies, or a prompt and an "
            f"LLM; there are {len(examples)} examples."
        )
    return members


def _from_prompt(prompt: str, asked: list[str], language: str) -> list[dict[str, Any]]:
    """Moments come first, since they take the most calls."""
    own: list[dict[str, Any]] = [
        {"kind": "moment", "messages": request} for request in scenarios.invent_moments(prompt)
    ]
    for text in asked:
        messages = scenarios.in_persona(prompt, scenarios.user_says(text))
        own.append({"kind": "scenario", "group": text, "messages": messages})
    for member, register in zip(own[::2], cycle(scenarios.RESTATED_AS)):
        member["restate_as"] = register
    plain = (scenarios.without_persona(language, text) for text in asked)
    return own + [{"kind": "plain", "messages": messages} for messages in plain]


def _require_llm() -> None:
    try:
        providers.check_llm()
    except BadSetting as error:
        raise BadSetting(f"Without example replies, a build needs an LLM: {error}") from None


def _store(
    db: Session, name: str, sources: Sources, members: list[dict[str, Any]], forget: bool = False
) -> str:
    now = time.time()
    build = Build(
        persona=name,
        embedder=providers.embedder_name(),
        members=len(members),
        sources=sources.model_dump(exclude_none=True),
        forget=forget,
        due_at=now + RESEND_SECONDS,
    )
    if any(member["kind"] != "example" for member in members):
        build.llm = settings().llm_model
    elif sources.prompt:
        build.notes = ["No LLM is configured, so only the examples were used, not the prompt."]
    db.add(build)
    db.flush()  # Its members refer to it.
    db.add_all(
        Member(id=f"{build.id}:{number:04}", build_id=build.id, due_at=now, **member)
        for number, member in enumerate(members)
    )
    return build.id
