import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import voices
from tests.support.services import answer, build, build_from_examples, finish, rows, sources_of
from voicedrift import errors, limits
from voicedrift.models import Build, Persona, StoredFingerprint
from voicedrift.operations import purge
from voicedrift.personas import builds, calibration, files, fingerprints, settling, transfer
from voicedrift.personas import queries as persona_queries
from voicedrift.personas import service as persona_service
from voicedrift.schemas import ContractChange, Sources
from voicedrift.text import storable
from voicedrift.voice import Sample

PROBES = [*voices.IN_VOICE, *voices.OFF_VOICE, *voices.AT_WORK[80:], "Hm."]
PRIVATE = "Well now, Philippa, your parcel for Zanzibar is on the potting bench. No rush, sprout."


@pytest.fixture
def path(tmp_path):
    return tmp_path / "moss.toml"


@pytest.fixture
def elsewhere(configure, tmp_path):
    """Call it to move to an empty installation, with other workspace defaults."""

    def move(**variables):
        workspace = tmp_path / "voicedrift.toml"
        workspace.write_text(
            '[engine.pipeline.drift_detection]\nthreshold = 0.9\naction_on_alert = "block"'
        )
        configure(VOICEDRIFT_HOME=tmp_path / "elsewhere", VOICEDRIFT_CONFIG=workspace, **variables)

    return move


def export(path, name="moss", traffic=None):
    path.write_bytes(files.to_bytes(transfer.export(name, traffic)))
    return path.read_text()


def load(path, name="moss"):
    return transfer.import_(files.read(path), name)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def verdicts(name="moss", leave_out=()):
    ignored = {"id", "persona", "fingerprint_version", *leave_out}
    return [answer(text, name).model_dump(exclude=ignored) for text in PROBES]


def active(name="moss"):
    [persona] = rows(Persona, Persona.name == name)
    return fingerprints.load(persona.fingerprint_id)


def settle(name="moss"):
    for text in voices.AT_WORK[:70]:
        answer(text, name)
    settling.settle_all()
    assert persona_queries.detail(name).versions[-1].origin == "settling"


def learn_private_reply():
    lesson = Sample(PRIVATE, False, "her conversation", "her reply")
    calibration.calibrate("moss", calibration.Log([lesson]))


def test_it_gives_the_same_verdicts_and_the_same_file_elsewhere(llm, path, elsewhere):
    rules = {"forbid": ["valued customer"], "allow": ["Automated."], "max_words": 60}
    build(contract=rules | {"release": "sentence", "no_emoji": True}, prompt=voices.PROMPT)
    written, before, contract = export(path), verdicts(), persona_queries.detail("moss").contract
    assert {"shipped", "warned"} == {verdict["outcome"] for verdict in before}
    assert voices.PROMPT in written

    elsewhere()
    llm.requests.clear()
    assert load(path).previous_version is None
    assert (verdicts(), persona_queries.detail("moss").contract) == (before, contract)
    assert export(path) == written
    assert llm.requests == []


def test_a_settled_fingerprint_stays_settled(configure, path, elsewhere):
    build(examples=voices.AT_LEISURE)
    unsettled = verdicts()
    settle()
    export(path)
    assert (settled := verdicts()) != unsettled
    elsewhere()
    load(path)
    assert verdicts() == settled
    assert not persona_queries.detail("moss").versions[0].settles


def test_importing_again_changes_nothing_even_once_it_has_settled(db, path):
    build(examples=voices.AT_LEISURE)
    export(path)
    load(path, "copy")
    for name in ("moss", "copy"):
        assert load(path, name).changed == []
        settle(name)
        before = rows(StoredFingerprint), rows(Persona), rows(Build)
        again = load(path, name)
        assert (again.changed, again.version) == ([], 2)
        assert "since version 1" in again.notes[0]
        assert (rows(StoredFingerprint), rows(Persona), rows(Build)) == before

    settled = active("copy").voice.scorer.shift
    edit(path, "threshold = 0.3", "threshold = 0.45")
    assert load(path, "copy").changed == ["contract"]
    assert active("copy").voice.scorer.shift == settled
    assert load(path, "copy").changed == []


def test_an_import_that_changes_nothing_still_outranks_the_workspace(configure, path, tmp_path):
    build_from_examples()
    export(path)
    assert load(path).changed == []
    (tmp_path / "later.toml").write_text("[engine.pipeline.drift_detection]\nthreshold = 0.9")
    configure(VOICEDRIFT_CONFIG=tmp_path / "later.toml")
    assert persona_queries.detail("moss").contract.threshold == 0.3


def test_replicas_that_import_at_once_make_one_version(db, path):
    build_from_examples()
    export(path)
    with ThreadPoolExecutor(4) as threads:
        done = list(threads.map(lambda _: load(path, "copy"), range(4)))
    assert sorted(bool(each.changed) for each in done) == [False, False, False, True]
    assert {each.version for each in done} == {1}


def test_rollback_undoes_an_import_with_its_contract_and_can_redo_it(db, path):
    build("other", {"threshold": 0.2, "action": "block"}, examples=voices.AT_LEISURE)
    export(path, "other")
    build_from_examples(forbid=["sprout"])
    old = verdicts()
    assert load(path).changed == ["fingerprint", "sources", "contract"]
    assert (new := verdicts()) == verdicts("other") != old
    settle()

    persona_service.rollback("moss", 1)
    assert verdicts() == old
    assert rows(Persona, Persona.name == "moss")[0].threshold is None
    persona_service.rollback("moss", 3)
    assert persona_queries.detail("moss").contract.action == "block"
    # Between versions of one import, the contract stays as it was last set.
    persona_service.set_contract("moss", ContractChange(action="warn"))
    persona_service.rollback("moss")
    assert persona_queries.detail("moss").contract.action == "warn"
    assert [one["score"] for one in verdicts()] == [one["score"] for one in new]


def test_a_rebuild_after_an_import_has_the_files_sources(llm, path, elsewhere):
    given = {"contrast": [voices.DRAFT], "sample_prompts": ["Where is my order?"]}
    build(prompt=voices.PROMPT, examples=voices.IN_VOICE, **given)
    export(path)
    edit(path, "You are Moss", "You are Moss, and brief")
    elsewhere()
    load(path)
    llm.requests.clear()
    assert finish(builds.rebuild("moss", sources_of())).version == 2
    asked = [request.body["messages"] for request in llm.requests]
    assert any("and brief" in a[0]["content"] and "my order" in a[-1]["content"] for a in asked)
    assert set(voices.IN_VOICE) <= set(active().replies)
    assert voices.DRAFT in active().contrast


def test_required_wording_added_by_hand_is_unlearnt(configure, path):
    build(examples=[f"{text} This chat is automated." for text in voices.EXAMPLES])
    export(path)
    edit(path, "allow = []", 'allow = ["This chat is automated."]')
    assert load(path).changed == ["fingerprint", "contract"]
    assert not any("automated" in text for text in active().replies)
    assert load(path).changed == []


def test_users_messages_and_conversation_ids_stay_behind(configure, path):
    examples = [{"text": t, "group": f"Philippa {n // 2}"} for n, t in enumerate(voices.EXAMPLES)]
    finish(builds.add("moss", Sources(examples=examples), ContractChange()))
    answer(PRIVATE)
    assert "Philippa" not in export(path)
    load(path, "copy")
    assert b"Philippa" not in active("copy").to_bytes()
    assert finish(builds.rebuild("copy", Sources())).version == 2
    assert verdicts("copy") == verdicts()


def test_what_calibrate_learnt_leaves_only_on_request_and_can_be_purged(configure, path, elsewhere):
    build_from_examples()
    learn_private_reply()
    with pytest.raises(errors.Conflict, match=r"--with-traffic.*--without-traffic"):
        export(path)
    export(path, traffic=False)
    assert b"Zanzibar" not in path.read_bytes() + files.read(path).fingerprint.load().to_bytes()

    assert "Zanzibar" in export(path, traffic=True)
    before = verdicts(), answer(PRIVATE).score
    elsewhere()
    load(path)
    assert (verdicts(), answer(PRIVATE).score) == before
    assert purge.purge(purge.Selection(conversation="her conversation")).lessons == 1
    assert load(path).changed == []
    assert b"Zanzibar" not in active().to_bytes()


def test_another_embedder_keeps_voice_scores_and_is_refused_for_cosine(vendors, path, elsewhere):
    build_from_examples()
    export(path)
    before = verdicts(leave_out=["distance"])
    elsewhere(**vendors.env, VOICEDRIFT_EMBEDDER="voyage")
    assert "embedded again" in load(path).notes[0]
    assert verdicts(leave_out=["distance"]) == before
    assert load(path).changed == []
    edit(path, 'scoring = "voice"', 'scoring = "cosine"')
    with pytest.raises(errors.BadSetting, match="VOICEDRIFT_EMBEDDER"):
        load(path)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("format = 1", "format = 2", "upgrade voicedrift"),
        ("format = 1", "", "no format version"),
        ("format = 1", "<<<<<<< HEAD", "line 2"),
        ('name = "moss"', 'name = "a/b"', "no slash"),
        ("threshold = 0.3", "", "`contract.threshold`"),
        ("threshold = 0.3", "threshold = 30", "`contract.threshold`"),
        ("threshold = 0.3", "threshold = true", "`contract.threshold`"),
        ("threshold = 0.3", "threshold = nan", "`contract.threshold`"),
        ('action = "warn"', 'action = "auto_recover"', "needs an LLM"),
        ("forbid = []", 'forbid = "hello"', "`rules.forbid`"),
        ("forbid = []", 'forbidden = ["hello"]', "`rules.forbidden`"),
        ("forbid = []\nallow = []", 'forbid = ["a"]\nallow = ["A"]', "both"),
        ("replies = [\n", 'replies = [\n"One more.",\n', "checksum"),
        ('weights = "', 'weights = "AAAA', "checksum"),
    ],
)
def test_a_wrong_edit_is_named_and_nothing_is_stored(add_persona, path, old, new, said):
    add_persona("source")
    export(path, "source")
    edit(path, 'name = "source"', 'name = "moss"')
    edit(path, old, new)
    with pytest.raises(errors.InvalidInput, match=re.escape(said)):
        transfer.import_(file := files.read(path), file.name)
    assert len(rows(Persona)) == 1


def test_a_file_cut_short_anywhere_is_refused(add_persona, path):
    add_persona()
    whole = export(path).encode()
    line_ends = [found.end() for found in re.finditer(b"\n", whole)][:-1]
    for size in [0, *line_ends, *range(7, len(whole), 20_011)]:
        path.write_bytes(whole[:size])
        with pytest.raises(errors.InvalidInput, match=r"damaged|no persona file|not UTF-8"):
            files.read(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same(add_persona, path, encoding):
    add_persona()
    text, clean = export(path), files.read(path)
    path.write_text(text, encoding, newline="\r\n")
    assert files.read(path) == clean


def test_the_size_limit_holds_both_ways(add_persona, path, monkeypatch):
    add_persona()
    export(path)
    monkeypatch.setattr(limits, "PERSONA_FILE_BYTES", 1000)
    for step in (files.read, export):
        with pytest.raises(errors.TooLarge, match="1,000 bytes"):
            step(path)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(st.sampled_from("\"'\\\r\n\t #[]\x1b\x7f\x85\u2028") | st.characters()).map(storable)
)
def test_any_text_survives_the_file(add_persona, path, text):
    if not rows(Persona):
        add_persona()
    file = transfer.export("moss")
    sources = files.FileSources.of(sources_of([text], contrast=[text], sample_prompts=[text]))
    file = file.model_copy(update={"prompt": text, "sources": sources})
    path.write_bytes(files.to_bytes(file))
    assert files.read(path) == file


def test_the_commands_move_a_persona_from_sqlite_to_postgresql(system, postgres):
    system.add_persona("moss", "--audience", "support")
    assert "50 examples" in system.run("persona", "export", "moss", "--out", "moss.toml").stderr
    there = {"VOICEDRIFT_DATABASE_URL": postgres.new_database()}
    assert "Added moss" in system.run("persona", "import", "moss.toml", env=there).stdout
    assert "unchanged" in system.run("persona", "import", "moss.toml", env=there).stdout
    here, moved = (system.json("score", "moss", voices.DRAFT, env=env) for env in (None, there))
    assert here | {"id": moved["id"]} == moved
    assert "missing.toml" in system.error("persona", "import", "missing.toml")
