"""Under `warn` the chat outlives scoring. Under `block` nothing passes without it."""

import signal

from tests.gateway import upstream as llm
from tests.gateway.conftest import Gateway
from tests.support import voices
from tests.support.servers import PostgresServer, eventually
from tests.support.system import System

WORKER = ("-A", "voicedrift.workers", "worker", "--beat")


def test_each_part_of_scoring_goes_down_in_turn(tmp_path, redis_server, upstream):
    with PostgresServer() as postgres:
        urls = {
            "VOICEDRIFT_BROKER_URL": redis_server.url,
            "VOICEDRIFT_DATABASE_URL": postgres.new_database(),
        }
        with System(tmp_path, **upstream.env, **urls) as system:
            worker = system.start(*WORKER, program="celery")
            gateway = Gateway(system, upstream, ["warn", "block"])
            script = upstream.will(llm.streamed(voices.DRAFT))

            def chat():
                response = gateway.raw("warn", script)
                assert response.content == script.sent
                return response

            def is_withheld():
                response = gateway.raw("block", script)
                return response.status_code == 503 and "packets" not in response.text

            assert gateway.raw("block", script).status_code == 409
            system.kill(worker)
            kept = [chat()]
            eventually(lambda: redis_server.client.hlen("voicedrift:inbox"))

            redis_server.kill()
            kept.append(chat())
            assert is_withheld()
            assert gateway.unscored("block", "broker_unavailable") == 1
            path = f"/v1/replies/{kept[-1].headers['x-voicedrift-reply-id']}"
            eventually(lambda: gateway.http.get(path).status_code == 202)

            postgres.kill()
            chat()
            assert is_withheld()
            eventually(lambda: "went unscored" in gateway.log())
            unknown = gateway.client("vd_never-seen").get("/openai/warn/v1/models")
            assert unknown.status_code == 503

            postgres.start()
            redis_server.start()
            system.start(*WORKER, program="celery")
            assert [gateway.verdict_of(each)["outcome"] for each in kept] == ["warned", "warned"]
            assert gateway.unscored("warn", "database_unavailable") == 1

            redis_server.process.send_signal(signal.SIGSTOP)
            frozen = chat()
            redis_server.process.send_signal(signal.SIGCONT)
            assert gateway.verdict_of(frozen)["outcome"] == "warned"
