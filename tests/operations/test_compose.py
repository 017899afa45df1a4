"""docker-compose.yml as compose reads it, and its commands run as local processes."""

import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support import voices
from tests.support.servers import eventually, free_port, program
from tests.support.system import System, clean_environment

ROOT = Path(__file__).parents[2]
REQUIRED = {
    "REDIS_PASSWORD": "a1" * 24,
    "POSTGRES_PASSWORD": "b2" * 24,
    "VOICEDRIFT_API_KEY": "c3" * 24,
    "VOICEDRIFT_FLOWER_AUTH": "admin:" + "d4" * 24,
}


def compose_config(folder, values):
    """With .env.example filled in as a user would."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    filled = (ROOT / ".env.example").read_text()
    for name, value in values.items():
        filled = filled.replace(f"\n{name}=\n", f"\n{name}={value}\n")
    (folder / ".env").write_text(filled)
    has_plugin = not subprocess.run("docker compose", shell=True, capture_output=True).returncode
    compose = ["docker", "compose"] if has_plugin else [program("docker-compose", "docker-compose")]
    env = {name: value for name, value in clean_environment().items() if name not in REQUIRED}
    return subprocess.run([*compose, "config"], cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    done = compose_config(tmp_path_factory.mktemp("compose"), REQUIRED)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("missing", REQUIRED)
def test_no_password_has_a_default(tmp_path, missing):
    done = compose_config(tmp_path, REQUIRED | {missing: ""})
    assert done.returncode
    assert "see .env.example" in done.stderr


def test_services_are_checked_restarted_private_and_set_up_alike(config):
    services = yaml.safe_load(config)["services"]
    for name, service in services.items():
        if name != "migrate":
            assert service["restart"] == "unless-stopped"
            assert service["healthcheck"]["test"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    hosts = [port.split(":")[0] if isinstance(port, str) else port["host_ip"] for port in ports]
    assert hosts == ["127.0.0.1"] * 3
    ours = [service for service in services.values() if "build" in service]
    assert len(ours) == 7
    assert all(service["environment"] == ours[0]["environment"] for service in ours)


def on_loopback(config, postgres):
    """Each container's name and port become a free port of this machine."""
    ports = {port: str(free_port()) for port in ("6379", "8000", "5555")}
    database = postgres.new_database().partition("@")[2]
    changes = ports | {"5432": str(postgres.port), "0.0.0.0": "127.0.0.1"}
    changes |= {"redis:6379": f"127.0.0.1:{ports['6379']}", "postgres:5432/voicedrift": database}
    pattern = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
    return yaml.safe_load(re.sub(pattern, lambda found: changes[found[0]], config)), ports


def is_healthy(system, service):
    kind, *command = service["healthcheck"]["test"]
    done = subprocess.run(
        command[0] if kind == "CMD-SHELL" else command,
        shell=kind == "CMD-SHELL",
        env=system.env | service["environment"],
        cwd=system.folder,
        capture_output=True,
    )
    return done.returncode == 0


def test_the_files_commands_build_a_persona_and_score_a_reply(config, postgres, tmp_path, receiver):
    local, ports = on_loopback(config, postgres)
    services = local["services"]
    with System(tmp_path) as system:
        system.env["PATH"] += f":{postgres._bin}"
        redis = services.pop("redis")
        name, *options = redis["command"]
        options += ["--port", ports["6379"], "--bind", "127.0.0.1"]
        system.start(*options, program=program(name, "redis-server"))
        for server in (redis, services.pop("postgres")):
            eventually(lambda server=server: is_healthy(system, server))

        migrate = services.pop("migrate")
        system.env |= migrate["environment"]
        system.run(*migrate["command"][1:], program=migrate["command"][0])
        assert not is_healthy(system, services["serve"])
        for service in services.values():
            system.start(*service["command"][1:], program=service["command"][0])
        for service in services.values():
            eventually(lambda service=service: is_healthy(system, service), 300)

        system.run("webhook", "add", receiver.url, "--allow-private")
        examples = system.write("replies.jsonl", voices.EXAMPLES).read_text()
        system.run("persona", "add", "moss", "--examples", "-", input=examples)
        answer = httpx.post(
            f"http://127.0.0.1:{ports['8000']}/v1/personas/moss/replies",
            headers={"Authorization": f"Bearer {REQUIRED['VOICEDRIFT_API_KEY']}"},
            json={"text": voices.DRAFT},
            timeout=60,
        )
        assert answer.json()["outcome"] == "warned"
        eventually(lambda: receiver.of_type("reply.drifted"))
        report = system.json("doctor", "--timeout", 300)
        assert {finding["status"] for finding in report["findings"]} == {"ok"}
        assert not any(secret in system.logs() for secret in [*REQUIRED.values(), "Traceback"])
