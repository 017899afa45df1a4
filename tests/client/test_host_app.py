"""Inside an app that has its own Celery, CELERY_* variables, SQLModel, `tasks` and `models`."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import voices
from tests.support.system import System


@pytest.mark.parametrize("mode", ["served", "embedded"])
def test_the_client_and_its_host_leave_each_other_alone(request, mode, tmp_path, redis_server):
    shutil.copytree(Path(__file__).with_name("host"), tmp_path, dirs_exist_ok=True)
    urls = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    env = request.getfixturevalue(mode).env | {f"CELERY_{name}": redis_server.url for name in urls}
    env |= {"CELERY_CONFIG_MODULE": "celeryconfig", "CELERY_LOADER": "default"}
    with System(tmp_path, **env) as host:
        host.start("-A", "tasks", "worker", "-c", 1, "--without-mingle", program="celery")
        seen = json.loads(host.run("web.py", voices.DRAFT, program="python").stdout)
        assert "Traceback" not in host.logs()

    assert seen == {
        "outcome": "warned",
        "sums": [2, 3],
        "vetted": {"outcomes": ["warned"] * 2, "app": "host", "task": "tasks.vet", "children": 0},
        "app": ["host", "host"],
        "ours": [],
        "pool": [2, 2],
        "tables": ["persona", "reply"],
        "models": "models",
        "heard": [["before_task_publish", "tasks.add"], ["before_task_publish", "tasks.vet"]],
        "unchanged": True,
    }
    assert redis_server.client.keys("*voicedrift*") == redis_server.client.keys("*nowhere*") == []


@pytest.mark.parametrize("mode", ["served", "embedded"])
def test_the_hosts_loader_and_configuration_are_never_imported(request, mode):
    script = "from voicedrift import Client; print(Client().check('moss', 'Aye.', timeout=60).text)"
    env = {"CELERY_LOADER": "missing.module:Loader", "CELERY_CONFIG_MODULE": "missing.module"}
    done = request.getfixturevalue(mode).run("-c", script, program="python", env=env)
    assert (done.stdout, done.stderr) == ("Aye.\n", "")
