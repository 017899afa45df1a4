"""No row outlives its parent, whether it is from an old database or from a late worker."""

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table, inspect
from sqlalchemy.exc import IntegrityError

from tests.runs.steps import numbered, rescore
from tests.support import services, voices
from voicedrift import providers
from voicedrift.models import (
    Attempt,
    Build,
    CachedDistance,
    Chunk,
    Delivery,
    Endpoint,
    Event,
    Member,
    Persona,
    Run,
    StoredFingerprint,
    schema,
)  # fmt: skip
from voicedrift.models.base import Base, table_of
from voicedrift.models.database import database, reading, writing
from voicedrift.operations import purge
from voicedrift.personas import service as persona_service
from voicedrift.webhooks import deliveries, transport
from voicedrift.webhooks import service as webhook_service


def family(key, parent):
    """A row of each table that has a foreign key."""
    return [
        StoredFingerprint(
            id=key, persona=parent, version=1, origin="build", embedder="e", dimension=1,
            replies=1, format=2, health={}, data=b"",
        ),
        Build(id=key, persona=parent, embedder="e", members=0, sources={}),
        Member(id=key, build_id=key, kind="example"),
        CachedDistance(fingerprint_id=key, digest="d", distance=0),
        Chunk(
            id=key, run_id=parent, number=0, digest="d", stored_at=0, replies=0, terms={},
            conversations="", records=b"[]",
        ),
        Delivery(id=key, endpoint_id="kept", event_id=parent, created_at=0),
        Attempt(id=key, delivery_id=key, created_at=0, seconds=0),
    ]  # fmt: skip


def indexes(connection):
    found = inspect(connection)
    return {
        table: (
            [unique["column_names"] for unique in found.get_unique_constraints(table)],
            {
                index["name"]: list(map(str, index.get("dialect_options", {}).values()))
                for index in found.get_indexes(table)
            },
        )
        for table in found.get_table_names()
    }


@pytest.fixture
def no_tables(db):
    Base.metadata.drop_all(database().engine)
    with database().engine.begin() as connection:
        connection.exec_driver_sql(f"DROP TABLE {schema.VERSION_TABLE}")


def test_the_migration_deletes_orphans_and_keeps_all_else(no_tables):
    parents = [
        Persona(name="kept"),
        Run(id="kept", source="log", format="csv"),
        Event(id="kept", type="test", created_at=0, data={}),
        Endpoint(
            id="kept", url="", format="standard", events=[], personas=[], include_text=False,
            allow_private=False, secret="",
        ),
    ]  # fmt: skip
    with database().engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(schema.MIGRATIONS))
        command.upgrade(config, "0002")
        for row in parents + family("kept", "kept") + family("orphan", "gone"):
            table = Table(row.__tablename__, MetaData(), autoload_with=connection)
            connection.execute(table.insert(), row.model_dump(include=set(table.c.keys())))
        before = indexes(connection)
    for row in family("kept", "kept"):
        assert [each.model_dump(exclude={"created_at"}) for each in services.rows(type(row))] == [
            row.model_dump(exclude={"created_at"})
        ]
    with reading() as session:
        after = indexes(session.connection())
    assert all(after[row.__tablename__] == before[row.__tablename__] for row in family("", ""))

    for orphan in family("orphan", "gone"):
        with pytest.raises(IntegrityError, match=r"(?i)foreign key"), writing() as session:
            session.add(orphan)
    with writing() as session:
        for parent in parents:
            session.exec(table_of(type(parent)).delete())
    assert not any(services.rows(type(row)) for row in family("kept", "kept"))


def test_a_delivery_purged_while_it_is_sent_leaves_the_others_recorded(
    db, add_persona, receiver, monkeypatch
):
    add_persona()
    endpoint = webhook_service.add(
        webhook_service.NewEndpoint(url=receiver.url, allow_private=True)
    )
    for name in ("purged", "kept"):
        services.answer(voices.DRAFT, conversation_id=name)
    post = transport.post

    def purge_and_post(*arguments):
        purge.purge(purge.Selection(conversation="purged"), rewrite=False)
        return post(*arguments)

    monkeypatch.setattr(transport, "post", purge_and_post)
    deliveries.deliver(endpoint.id)
    [delivery], [attempt] = services.rows(Delivery), services.rows(Attempt)
    assert (delivery.state, attempt.delivery_id) == ("delivered", delivery.id)


def test_a_persona_removed_while_its_texts_are_embedded_caches_nothing(
    db, configure, vendors, monkeypatch
):
    configure(**vendors.env, VOICEDRIFT_EMBEDDER="voyage", VOICEDRIFT_EMBEDDING_RPM=10**6)
    services.build_from_examples()
    embed = providers.embed

    def remove_and_embed(*arguments, **options):
        persona_service.remove("moss")
        return embed(*arguments, **options)

    monkeypatch.setattr(providers, "embed", remove_and_embed)
    rescore(numbered(3))
    assert [run.state for run in services.rows(Run)] == ["finished"]
    assert services.rows(CachedDistance) == []
