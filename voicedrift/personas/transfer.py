"""Exporting a persona to its file, and importing one."""

from dataclasses import replace

from pydantic import BaseModel, Field
from sqlmodel import Session

from voicedrift import providers
from voicedrift.errors import BadSetting, Conflict
from voicedrift.models import Build, Persona, StoredFingerprint
from voicedrift.models.database import reading, writing
from voicedrift.personas import builds, calls, contracts, fingerprints
from voicedrift.personas.files import FileFingerprint, FileSources, PersonaFile
from voicedrift.schemas import Sources
from voicedrift.voice import Fingerprint


class Imported(BaseModel):
    persona: str
    version: int = Field(description="The active one, afterwards.")
    previous_version: int | None = Field(description="Null for a new persona.")
    changed: list[str] = Field(description="Of `fingerprint`, `prompt`, `sources`, `contract`.")
    notes: list[str] = []


def export(name: str, traffic: bool | None = None) -> PersonaFile:
    """`traffic` says whether to carry the replies that `calibrate` learnt, if there are any."""
    with reading() as db:
        snapshot = contracts.snapshot_of(db, name)
        lineage = fingerprints.lineage(db, snapshot.fingerprint_id)
        sources, llm = _origins(db, lineage)
    fingerprint, settles = fingerprints.read(snapshot.fingerprint_id), lineage[0].settles
    if fingerprint.lessons and traffic is None:
        raise Conflict(
            f"Persona {name!r} holds {len(fingerprint.lessons):,} replies that `calibrate` learnt "
            "from traffic, and no purge can reach a file. Give --with-traffic to write them into "
            "it and keep the same scores, or --without-traffic to fit the fingerprint without them."
        )
    if fingerprint.lessons and not traffic:
        shift = fingerprint.voice.scorer.shift
        fingerprint, settles = fingerprint.refit(fingerprint.sources, []).shifted(shift), True
    written = FileFingerprint.of(fingerprint, settles, llm)
    return PersonaFile.of(name, snapshot, sources, written)


def import_(file: PersonaFile, name: str) -> Imported:
    """Make the persona what the file says. Any change is one new version, for `rollback`."""
    builds.check_name(name)
    # Another import, a settling or a purge may come between the look and the write.
    while (imported := _try_import(file, name)) is None:
        pass
    return imported


def _try_import(file: PersonaFile, name: str) -> Imported | None:
    wanted, sources = Persona(name=name), file.build_sources()
    contracts.amend(wanted, file.contract_change())
    with reading() as db:
        seen = db.get(Persona, name) or Persona(name=name)
        lineage = fingerprints.lineage(db, seen.fingerprint_id)
        old_sources, _ = _origins(db, lineage)

    active = fingerprints.load(lineage[0].id) if lineage else None
    fingerprint, settles, notes = _fingerprint_for(file, active, lineage)
    refitted = fingerprints.without_required_wording(
        fingerprint, contracts.contract_of(wanted).rules
    )
    differences = {
        "fingerprint": refitted is not active,
        "prompt": sources.prompt != old_sources.prompt,
        "sources": FileSources.of(sources) != FileSources.of(old_sources),
    }
    with writing() as db:
        persona = fingerprints.lock_new_or_old(db, name)
        if (persona.fingerprint_id, persona.revision) != (seen.fingerprint_id, seen.revision):
            return None
        differences["contract"] = contracts.contract_of(persona) != contracts.contract_of(wanted)
        changed = [part for part, differs in differences.items() if differs]
        previous = version = lineage[0].version if lineage else 0
        if changed:
            fingerprints.set_contract_aside(db, persona)
            version = fingerprints.add_version(
                db,
                persona,
                refitted,
                origin="import",
                prompt=sources.prompt,
                note=f"The file changed its {', '.join(changed)}." if lineage else None,
                settles=settles or refitted is not fingerprint,
                checksum=file.fingerprint.checksum,
            )
            db.add(_finished_build(name, version, sources, file.fingerprint))
        # Even if it says the same, since it may have done so by following the workspace.
        contracts.restore(persona, contracts.stored_form(wanted))
    return Imported(
        persona=name,
        version=version,
        previous_version=previous or None,
        changed=changed,
        notes=notes,
    )


def _origins(db: Session, lineage: list[StoredFingerprint]) -> tuple[Sources, str | None]:
    """The sources behind a version, and the model that answered its scenarios."""
    if not lineage:
        return Sources(), None
    build = builds.behind(db, lineage)
    sources = Sources.model_validate(
        (build.sources if build else {}) | {"prompt": lineage[0].prompt}
    )
    return sources, build.llm if build else None


def _fingerprint_for(
    file: PersonaFile, active: Fingerprint | None, lineage: list[StoredFingerprint]
) -> tuple[Fingerprint, bool, list[str]]:
    """The one to score with, whether it is to settle, and notes for the user."""
    theirs, ours = file.fingerprint.embedder, providers.embedder_name()
    if theirs != ours and file.contract.scoring == "cosine":
        raise BadSetting(
            f"The file's scores are distances from {theirs}, but the settings choose {ours}; "
            'change VOICEDRIFT_EMBEDDER, or put `scoring = "voice"` in the file and import it, '
            "then rebuild and set the scoring again."
        )
    if active and active.embedder == ours and (same := _version_of(file.fingerprint, lineage)):
        kept = f"It keeps what it has settled on or learnt since version {same.version}."
        return active, lineage[0].settles, [kept] * (same is not lineage[0])

    fingerprint, notes = file.fingerprint.load(), []
    if theirs != ours:
        vectors = calls.vectors_of([one.text for one in fingerprint.sources if one.label])
        fingerprint = replace(fingerprint, embedder=ours, mean_vector=vectors.mean(axis=0))
        notes.append(
            f"Its replies were embedded again, with {ours} in place of {theirs}. "
            "Scores are the same, but distances are not."
        )
    if active and (lost := set(active.lessons) - set(fingerprint.lessons)):
        notes.append(f"It lacks {len(lost):,} replies that `calibrate` had learnt here.")
    return fingerprint, file.fingerprint.settles, notes


def _version_of(
    written: FileFingerprint, lineage: list[StoredFingerprint]
) -> StoredFingerprint | None:
    """The version that was imported from this fingerprint, or exported as it."""
    if lineage[-1].checksum == written.checksum:
        return lineage[-1]
    exports = ((one, FileFingerprint.of(fingerprints.read(one.id))) for one in lineage)
    return next((one for one, export in exports if export.checksum == written.checksum), None)


def _finished_build(name: str, version: int, sources: Sources, written: FileFingerprint) -> Build:
    """Where a rebuild looks for the version's sources."""
    return Build(
        persona=name,
        state="finished",
        version=version,
        members=0,
        embedder=written.embedder,
        llm=written.llm,
        sources=sources.model_dump(exclude_none=True),
    )
