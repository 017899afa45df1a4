"""The system under test, with a restart policy, on a small disk where one can be mounted."""

import os
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import sqlalchemy

from tests.support import voices
from tests.support.receiver import Receiver
from tests.support.servers import PostgresServer, RedisServer, eventually, free_port
from tests.support.system import System
from tests.support.vendors import VendorServer

HERE = Path(__file__).parent
KEY = "chaos-admin-key-0123456789abcdef"
# `processes` is prefork's other name; Celery lets an app's own choice of pool beat "prefork".
PREFORK = "-q -A voicedrift.workers worker -Q voicedrift.live -P processes -c 2 -n prefork"


class Rig(ExitStack):
    def __init__(self, folder, *, embedded, quick, disk_megabytes=256):
        """`quick` shortens leases and the backlog, so that a run need not wait them out."""
        super().__init__()
        self.quick = quick
        self.disk = Path(folder) / "disk"
        self.disk.mkdir()
        self.disk.parent.chmod(0o711)  # PostgreSQL may run as another user.
        self.can_fill_disk = self._mount(disk_megabytes)
        self.vendors = self.enter_context(VendorServer(chat=voices.llm, chat_latency=0.1))
        self.receivers = [self.enter_context(Receiver()) for _ in range(2)]
        env = self.vendors.env | {
            "VOICEDRIFT_HOME": str(self.disk / "home"),
            "VOICEDRIFT_LLM_MODEL": "loopback",
            "VOICEDRIFT_API_KEY": KEY,
            "VOICEDRIFT_MAX_BACKLOG": "600" * quick,
            "PYTHONPATH": f"{HERE / 'sabotage'}{os.pathsep}{HERE.parents[1]}",
            "CHAOS_LEASE_SECONDS": "5" * quick,
        }
        port = free_port()
        self.commands = {"server": ("voicedrift", f"serve --port {port}")}
        self.redis = self.postgres = None
        url = f"sqlite:///{self.disk}/home/voicedrift.db"
        if not embedded:
            self.redis = self.enter_context(RedisServer(self.disk))
            self.postgres = self.enter_context(PostgresServer(self.disk))
            url = self.postgres.new_database().replace("postgresql", "postgresql+psycopg")
            env |= {"VOICEDRIFT_BROKER_URL": self.redis.url, "VOICEDRIFT_DATABASE_URL": url}
            self.commands |= {
                role: ("voicedrift", f"worker --queue {role}")
                for role in ("live", "llm", "webhooks", "bulk")
            }
            self.commands |= {
                "scheduler": ("voicedrift", "schedule"),
                "prefork": ("celery", PREFORK),
            }
        self.engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        self.system = self.enter_context(System(folder, **env))
        self.http = self.enter_context(
            httpx.Client(
                base_url=f"http://127.0.0.1:{port}/v1",
                headers={"authorization": f"Bearer {KEY}"},
                timeout=60,
            )
        )
        self.running = {}
        #: Held while a server is meant to stay down.
        self.outage = threading.Lock()
        self._start()

    def _mount(self, megabytes):
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", self.disk]
        if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
            return False
        self.callback(subprocess.run, ["umount", "--lazy", self.disk])
        return True

    def _start(self):
        stop = threading.Event()
        watcher = threading.Thread(target=self._keep_running, args=(stop,), daemon=True)
        watcher.start()
        self.callback(watcher.join)
        self.callback(stop.set)
        eventually(lambda: self.http.get("/personas").is_success, 180, httpx.HTTPError)

    def _keep_running(self, stop):
        while not stop.wait(0.3):
            for name, (program, arguments) in self.commands.items():
                if name not in self.running or self.running[name].poll() is not None:
                    self.running[name] = self.system.start(
                        *arguments.split(), program=program, env={"PGAPPNAME": name}
                    )
            with self.outage:
                for server in filter(None, [self.redis, self.postgres]):
                    if server.process.poll() is not None:
                        server.launch()

    def query(self, statement):
        def run():
            with self.engine.connect() as connection:
                return [connection.exec_driver_sql(statement).all()]

        return eventually(run, errors=sqlalchemy.exc.OperationalError)[0]

    def insist(self, method, path, **options):
        """An HTTP call, repeated until the server is there to answer it."""

        def call():
            response = self.http.request(method, path, **options)
            assert response.status_code != 500, response.text
            return response.status_code not in (429, 503) and response

        return eventually(call, 180, httpx.HTTPError)
