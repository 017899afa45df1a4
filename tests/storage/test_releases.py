"""Every release's database opens whole: its verdicts stay, and its fingerprints still score."""

import gzip
import json
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, save

from tests.support import voices
from tests.support.services import answer, rows
from voicedrift.errors import IdConflict
from voicedrift.models import Build, Reply, StoredFingerprint
from voicedrift.models.personas import UNKNOWN_LLM
from voicedrift.operations import keys
from voicedrift.personas import builds, fingerprints
from voicedrift.personas import queries as persona_queries
from voicedrift.replies import queries as reply_queries
from voicedrift.replies.reason_kinds import bits
from voicedrift.runs import queries as run_queries
from voicedrift.voice import FORMAT_VERSION, Fingerprint
from voicedrift.webhooks import service as webhook_service

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.db.gz"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def released(request, configure, tmp_path):
    path = tmp_path / "released.db"
    path.write_bytes(gzip.decompress(request.param.read_bytes()))
    configure(VOICEDRIFT_DATABASE_URL=f"sqlite:///{path}")


def test_there_is_a_database_of_this_release():
    assert f"{version('voicedrift')}.db.gz" in [path.name for path in RELEASES]


def test_stored_verdicts_keep_their_scores_and_their_fingerprints_still_agree(released, tmp_path):
    with closing(sqlite3.connect(tmp_path / "released.db")) as raw:
        scores = dict(raw.execute("SELECT id, score FROM voicedrift_reply WHERE state = 'done'"))
    stored = reply_queries.verdicts(reply_queries.VerdictFilter()).items
    assert {each.outcome for each in stored} == {"shipped", "warned", "recovered", "blocked"}
    assert {each.id: each.original_score or each.score for each in stored} == scores
    for each in stored:
        assert answer(each.draft).alert == (each.outcome != "shipped")
    assert {row.format for row in rows(StoredFingerprint)} == {FORMAT_VERSION}


def test_a_calibration_of_format_1_keeps_its_traffic_apart_from_its_examples(released, tmp_path):
    with closing(sqlite3.connect(tmp_path / "released.db")) as raw, raw:
        [(data,)] = raw.execute("SELECT data FROM voicedrift_fingerprint")
        arrays = load(data)
        document = json.loads(arrays["document"].tobytes())
        document |= {"replies": document["replies"] + voices.IN_VOICE, "groups": None}
        document["contrast"] += [voices.DRAFT]
        arrays["document"] = np.frombuffer(json.dumps(document).encode(), np.uint8)
        raw.execute(
            "INSERT INTO voicedrift_fingerprint (id, persona, version, created_at, origin, "
            "previous_id, embedder, dimension, replies, format, health, data) SELECT 'learnt', "
            "persona, 2, 0, 'calibration', id, embedder, 256, 54, 1, health, ? "
            "FROM voicedrift_fingerprint",
            [save(arrays)],
        )
    learnt = fingerprints.load("learnt")
    assert learnt.replies == Fingerprint.from_bytes(data).replies
    assert {one.text: one.label for one in learnt.lessons} == {
        **dict.fromkeys(voices.IN_VOICE),
        voices.DRAFT: False,
    }


@pytest.mark.parametrize(("members", "llm"), [(50, None), (150, UNKNOWN_LLM)])
def test_a_build_that_asked_an_llm_is_not_taken_for_one_from_examples(
    released, tmp_path, members, llm
):
    with closing(sqlite3.connect(tmp_path / "released.db")) as raw, raw:
        raw.execute("UPDATE voicedrift_build SET members = ?", [members])
    assert rows(Build)[0].llm == llm


def test_everything_else_is_still_there(released):
    persona = persona_queries.detail("moss")
    assert (persona.contract.action, len(persona.versions)) == ("block", 1)
    assert builds.status(persona.last_build.id).state == "finished"
    [run] = run_queries.recent(10)
    assert len(list(run_queries.rescored(run.id))) == run.replies == 8
    assert [
        failure.error_code for failure in reply_queries.failures(reply_queries.Filter()).items
    ] == ["unknown_persona"]
    assert [endpoint.pending for endpoint in webhook_service.infos()] == [1]
    assert [key.name for key in keys.infos()] == ["chatbot"]


def test_stored_alerts_can_be_filtered_by_their_reasons(released):
    alerts = rows(Reply, Reply.outcome != "shipped")
    assert [one.reason_kinds for one in alerts] == [bits(one.reasons) for one in alerts]
    assert all(one.reason_kinds for one in alerts)


def test_a_stored_reply_is_recognised_when_it_is_sent_again(released):
    history = [{"role": "user", "content": "It was not kept."}]
    for each in reply_queries.verdicts(reply_queries.VerdictFilter()).items:
        same = {"id": each.id, "conversation_id": each.conversation_id, "metadata": each.metadata}
        assert answer(each.draft, **same, messages=history) == reply_queries.find(each.id)
        assert isinstance(answer(each.draft, id=each.id, conversation_id="other"), IdConflict)
