"""Servers shared by all the API's tests, each of which keeps to personas of its own."""

import uuid

import pytest

from tests.support import voices
from tests.support.servers import RedisServer
from tests.support.system import System
from tests.support.vendors import VendorServer
from tests.web import visiting
from tests.web.serving import Server


@pytest.fixture(scope="package")
def llm_env():
    with VendorServer(chat=voices.llm) as vendors:
        yield vendors.env | {"VOICEDRIFT_LLM_MODEL": "loopback"}


@pytest.fixture(scope="package")
def embedded_api(tmp_path_factory, llm_env):
    """On SQLite, with the workers inside the server."""
    with System(tmp_path_factory.mktemp("embedded"), **llm_env) as system:
        yield Server(system)


@pytest.fixture(scope="package")
def distributed_api(tmp_path_factory, postgres, llm_env):
    """On Redis and PostgreSQL, with a worker beside the server."""
    with RedisServer() as redis:
        env = llm_env | {
            "VOICEDRIFT_BROKER_URL": redis.url,
            "VOICEDRIFT_DATABASE_URL": postgres.new_database(),
        }
        with System(tmp_path_factory.mktemp("distributed"), **env) as system:
            system.start("-A", "voicedrift.workers", "worker", "--beat", program="celery")
            yield Server(system)


@pytest.fixture(scope="package", params=["embedded", "distributed"])
def api(request):
    return request.getfixturevalue(f"{request.param}_api")


@pytest.fixture
def persona(api):
    """A new persona with no traffic."""
    return api.add_persona(f"moss-{uuid.uuid4().hex[:8]}")


@pytest.fixture
def admin(configure):
    """Signed in to a dashboard in this process. Ask for `db` first."""
    return visiting.signed_in()
