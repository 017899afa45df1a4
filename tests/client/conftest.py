import pytest

from tests.support import voices
from tests.support.servers import RedisServer, eventually
from tests.support.system import System
from tests.support.vendors import VendorServer
from voicedrift import Client


@pytest.fixture(scope="session")
def served(tmp_path_factory, postgres):
    """Redis, PostgreSQL and a worker, with one voice as `moss`, `strict` and `mended`."""
    with (
        RedisServer() as redis,
        VendorServer(chat=voices.llm) as vendors,
        System(
            tmp_path_factory.mktemp("served"),
            VOICEDRIFT_BROKER_URL=redis.url,
            VOICEDRIFT_DATABASE_URL=postgres.new_database(),
            VOICEDRIFT_LLM_MODEL="loopback",
            **vendors.env,
        ) as system,
    ):
        system.vendors = vendors
        system.start("-A", "voicedrift.workers", "worker", program="celery")
        eventually(lambda: "[queues]" in system.logs())
        system.add_persona("moss")
        system.add_persona("strict", "--action", "block")
        system.add_persona("mended", "--action", "auto_recover")
        yield system


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """A data folder with `moss`, for scripts that run their own workers."""
    with System(tmp_path_factory.mktemp("embedded")) as system:
        system.add_persona("moss")
        yield system


@pytest.fixture
def client(served):
    return Client(served.env["VOICEDRIFT_BROKER_URL"])


@pytest.fixture
def slow_llm(served):
    """The LLM hangs until the test ends or calls this."""
    served.vendors.fail("hang")
    yield served.vendors.clear_faults
    served.vendors.clear_faults()
