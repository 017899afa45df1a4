"""Every release's database opens whole, and its fingerprints keep giving their scores."""

import gzip
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.services import answer
from voicedrift.services import keys
from voicedrift.services.live import replies, traffic
from voicedrift.services.personas import builds, catalog
from voicedrift.services.rescoring import results, runs
from voicedrift.services.webhooks import endpoints

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.db.gz"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def released(request, configure, tmp_path):
    path = tmp_path / "released.db"
    path.write_bytes(gzip.decompress(request.param.read_bytes()))
    configure(VOICEDRIFT_DATABASE_URL=f"sqlite:///{path}")


def test_there_is_a_database_of_this_release():
    assert f"{version('voicedrift')}.db.gz" in [path.name for path in RELEASES]


def test_stored_fingerprints_give_the_stored_scores(released):
    stored = traffic.verdicts(traffic.VerdictFilter()).items
    assert {each.outcome for each in stored} == {"shipped", "warned", "recovered", "blocked"}
    for each in stored:
        fresh = answer(each.draft)
        assert fresh.score == pytest.approx(each.original_score or each.score, abs=1e-6)
        assert each.rewrite or fresh.distance == pytest.approx(each.distance, abs=1e-5)


def test_everything_else_is_still_there(released):
    persona = catalog.detail("moss")
    assert (persona.contract.action, len(persona.versions)) == ("block", 1)
    assert builds.status(persona.last_build.id).state == "finished"
    [run] = runs.recent(10)
    assert len(list(results.rescored(run.id))) == run.replies == 8
    assert [failure.error_code for failure in replies.failures(10)] == ["unknown_persona"]
    assert [endpoint.pending for endpoint in endpoints.infos()] == [1]
    assert [key.name for key in keys.infos()] == ["chatbot"]
