"""Each fault does its harm and returns once its cause is over."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tests.chaos.load import PERSONAS
from tests.support import voices
from tests.support.servers import eventually

RUN_REPLIES = 3000


class Faults:
    def __init__(self, rig, random):
        self._rig, self._random = rig, random
        #: Ids that only Redis knew of when it was wiped or repaired.
        self.wiped = set()
        self.repairs = 0
        #: Seconds from each freeze in a commit to a fresh verdict, with the worker still frozen.
        self.stalls = []
        self.poison = []
        self._log = rig.system.write(
            "log.jsonl", [{"id": str(n), "text": voices.plain_reply(n)} for n in range(RUN_REPLIES)]
        )

    def kinds(self):
        kinds = [
            self.kill_server,
            self.two_rebuilds,
            self.change_persona_mid_run,
            self.fail_endpoint,
        ]
        kinds += [self.fill_disk] * self._rig.can_fill_disk
        if not self._rig.redis:
            return [*kinds, self.kill_command_line_rescore]
        return [
            *kinds,
            self.kill_live_worker,
            self.freeze_live_worker_in_a_commit,
            self.freeze_other_worker,
            self.kill_other_worker,
            self.kill_pool_child,
            self.kill_scheduler,
            self.kill_redis,
            self.wipe_redis,
            self.crash_postgres,
        ]

    def _kill(self, name):
        self._rig.system.kill(self._rig.running[name])

    def _a_moment(self):
        time.sleep(self._random.uniform(0.1, 2))

    def kill_server(self):
        self._rebuild()
        self._kill("server")

    def kill_live_worker(self):
        self._kill("live")

    @contextmanager
    def _frozen(self, name):
        process = self._rig.running[name]
        os.killpg(process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGCONT)

    def freeze_live_worker_in_a_commit(self):
        """It is stopped as it waits for the tally, then gets the lock. The others must go on."""
        rig = self._rig
        sessions = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'live' AND "
        with ExitStack() as stack:
            with rig.engine.begin() as connection:
                connection.exec_driver_sql("LOCK voicedrift_tally IN EXCLUSIVE MODE")
                eventually(lambda: rig.query(sessions + "wait_event_type = 'Lock'"))
                stack.enter_context(self._frozen("live"))
            began = time.monotonic()
            for name in PERSONAS:  # It may hold any of their tallies.
                body = {"text": "Aye.", "timeout": 3}
                assert rig.insist("POST", f"/personas/{name}/replies", json=body).is_success
            self.stalls.append(time.monotonic() - began)

    def freeze_other_worker(self):
        """For longer than a lease, so that it wakes to work that has been sent again."""
        self._rebuild()
        self._a_moment()
        with self._frozen(self._random.choice(["bulk", "llm", "webhooks", "prefork"])):
            time.sleep(6 if self._rig.quick else 25)

    def kill_other_worker(self):
        self._rebuild()
        self._upload("warns")
        self._a_moment()
        self._kill(self._random.choice(["bulk", "bulk", "llm", "webhooks"]))

    def kill_pool_child(self):
        def children():
            pid = self._rig.running["prefork"].pid
            return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

        with suppress(ProcessLookupError):
            os.kill(int(eventually(children, errors=OSError)[0]), signal.SIGKILL)

    def kill_scheduler(self):
        self._kill("scheduler")

    def kill_redis(self):
        self._rebuild()
        redis = self._rig.redis
        with self._rig.outage:
            redis.client.client_pause(10_000, all=False)
            waiting = redis.client.hvals("voicedrift:inbox")
            redis.kill()
            # Redis 7.0 can corrupt its own log on a full disk, and repairing it cuts off the end.
            [manifest] = redis.folder.glob("*/*.manifest")
            checked = subprocess.run(["redis-check-aof", manifest], capture_output=True)
            if checked.returncode:
                subprocess.run(
                    ["redis-check-aof", "--fix", manifest], input=b"y\n", capture_output=True
                )
                self.wiped |= _ids(waiting)
                self.repairs += 1
            self._a_moment()

    def crash_postgres(self):
        self._upload("warns")
        with self._rig.outage:
            self._rig.postgres.kill()
            self._a_moment()

    def wipe_redis(self):
        self._rebuild()
        waiting, _ = (
            self._rig.redis.client.pipeline().hvals("voicedrift:inbox").flushall().execute()
        )
        self.wiped |= _ids(waiting)

    def fill_disk(self):
        filler = self._rig.disk / "filler"
        with filler.open("wb", buffering=0) as file:
            space = os.statvfs(filler)
            with suppress(OSError):
                os.posix_fallocate(
                    file.fileno(), 0, max(space.f_bavail * space.f_frsize - 2**22, 1)
                )
            file.seek(0, os.SEEK_END)
            until = time.monotonic() + 4
            while time.monotonic() < until:
                try:
                    file.write(bytes(4096))
                except OSError:
                    time.sleep(0.01)
        filler.unlink()

    def fail_endpoint(self):
        receiver = self._random.choice(self._rig.receivers)
        receiver.status = 503
        self._a_moment()
        receiver.status = 200

    def two_rebuilds(self):
        with ThreadPoolExecutor(2) as threads:
            for started in [threads.submit(self._rebuild) for _ in range(2)]:
                started.result()

    def change_persona_mid_run(self):
        name = f"brief{self._random.randrange(10**9)}"
        add_persona(self._rig, name, "warn")
        self._upload(name)
        if self._random.random() < 0.5:
            self._rig.insist("DELETE", f"/personas/{name}")
        else:
            self._rebuild(name)

    def kill_command_line_rescore(self):
        """It shares SQLite with the server. Started again, it must give each reply once."""
        system = self._rig.system
        command = ["rescore", self._log, "--persona", "warns", "--out", "out.jsonl"]
        before = len(self._rig.query("SELECT id FROM voicedrift_run"))
        process = system.start(*command)
        eventually(lambda: len(self._rig.query("SELECT id FROM voicedrift_run")) > before)
        system.kill(process)
        system.run(*command)
        lines = (system.folder / "out.jsonl").read_text().splitlines()
        assert [json.loads(line)["id"] for line in lines] == list(map(str, range(RUN_REPLIES)))

    def send_poison(self):
        self.poison.append(key := f"poison{len(self.poison)}")
        body = {"id": key, "text": f"POISON {voices.DRAFT}", "wait": False}
        assert self._rig.insist("POST", "/personas/warns/replies", json=body).status_code == 202

    def _rebuild(self, name="recovers"):
        assert self._rig.insist("POST", f"/personas/{name}/builds", json={}).status_code == 202

    def _upload(self, persona):
        with suppress(httpx.HTTPError):
            sent = self._rig.http.post(
                "/runs", params={"persona": persona}, content=self._log.read_bytes()
            )
            assert sent.status_code in (202, 503), sent.text


def _ids(tickets):
    return {json.loads(line)["id"] for lines in tickets for line in lines.split(b"\n")}


def add_persona(rig, name, action):
    sources = {"examples": [{"text": text} for text in voices.EXAMPLES]}
    if action == "auto_recover":
        sources = {"prompt": voices.PROMPT}
    body = {"name": name, **sources, "contract": {"action": action}}
    response = rig.insist("POST", "/personas", json=body)
    assert response.status_code == 202 or "exists already" in response.text, response.text
    eventually(lambda: rig.insist("GET", f"/personas/{name}").json()["fingerprint_version"], 180)
