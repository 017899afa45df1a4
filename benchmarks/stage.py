"""Redis, PostgreSQL and a persona, for measuring our workers and the baselines' in turn."""

import os
import signal
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks import baselines
from benchmarks.replies import distinct
from benchmarks.timing import median
from tests.support import voices
from tests.support.servers import PostgresServer, RedisServer, eventually, free_port
from tests.support.system import System
from tests.support.vendors import VendorServer
from voicedrift import Client

KEY = "sk-benchmark-admin-key-0123456789"
POOLS = {"solo": "-P solo", "threads x8": "-P threads -c 8", "prefork x2": "-P prefork -c 2"}
WAITING_POOLS = {"threads x32": "-P threads -c 32", "threads x64": "-P threads -c 64"}


class Stage(ExitStack):
    def __init__(self, *, remote=False, embedded=False):
        super().__init__()
        folder = Path(self.enter_context(TemporaryDirectory()))
        self.vendors = self.enter_context(VendorServer(chat=voices.llm, embedding_latency=0.05))
        env = self.vendors.env | {
            "VOICEDRIFT_EMBEDDER": "voyage" if remote else "local",
            "VOICEDRIFT_LLM_MODEL": "loopback",
            "VOICEDRIFT_API_KEY": KEY,
            "TEXTBOOK_FINGERPRINT": str(folder / "fingerprint"),
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self.embedded, url = embedded, f"sqlite:///{folder}/home/voicedrift.db"
        if not embedded:
            self.redis = self.enter_context(RedisServer())
            url = self.enter_context(PostgresServer()).new_database()
            env |= {"VOICEDRIFT_BROKER_URL": self.redis.url, "VOICEDRIFT_DATABASE_URL": url}
            self.client = Client(self.redis.url)
            self.baseline_app = baselines.create_app(self.redis.url)
        self.engine = baselines.engine(url)
        self.system = self.enter_context(System(folder, **env))
        with self.workers("bulk"):
            self.system.add_persona()
        (folder / "fingerprint").write_bytes(self.scalar("SELECT data FROM voicedrift_fingerprint"))
        baselines.TextbookVerdict.metadata.create_all(self.engine)

    def scalar(self, statement):
        with self.engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.scalar() if result.returns_rows else None

    @contextmanager
    def running(self, *commands, program="voicedrift", env=None):
        started = [self.system.start(*each.split(), program=program, env=env) for each in commands]
        try:
            yield started
        finally:
            for process in started:
                self.system.kill(process)

    @contextmanager
    def workers(self, *roles):
        """Ours, warmed up. Embedded, each command brings its own."""
        commands = [role if role == "schedule" else f"worker --queue {role}" for role in roles]
        with self.running(*commands * (not self.embedded)) as started:
            until_idle(started)
            yield started

    @contextmanager
    def baseline(self, pool, **env):
        command = f"-q -A benchmarks.baselines worker {pool} --without-mingle --without-gossip"
        with self.running(command, program="celery", env=env) as started:
            self.baseline_app.send_task("textbook", ("Warm up, please.",)).get(timeout=120)
            yield started

    @contextmanager
    def server(self):
        port = free_port()
        options = {"headers": {"authorization": f"Bearer {KEY}"}, "timeout": 300}
        with (
            self.running(f"serve --port {port}"),
            httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", **options) as http,
        ):
            eventually(lambda: http.get("/personas").is_success, errors=httpx.HTTPError)
            yield http

    def our_rate(self, workers, number, words):
        def drained():
            return not self.redis.client.hlen("voicedrift:inbox")

        return _rate(workers, number, words, lambda text: self.client.submit("moss", text), drained)

    def baseline_rate(self, workers, task, number, words):
        def send(text):
            self.baseline_app.send_task(task, (text,), ignore_result=True)

        def drained():
            return not any(self.redis.client.pipeline().llen("celery").hlen("unacked").execute())

        return _rate(workers, number, words, send, drained)

    def best_baseline_rates(self, pools, task, number, lengths, **env):
        """For each length, the best pool's rate."""
        rates = []
        for pool in pools.values():
            with self.baseline(pool, **env) as workers:
                rates.append([self.baseline_rate(workers, task, number, n) for n in lengths])
        return [max(column) for column in zip(*rates, strict=True)]


def _rate(workers, number, words, send, drained):
    """Replies a second out of a full queue, so that the sender's CPU is not counted."""

    def once():
        signal_all(workers, signal.SIGSTOP)
        for text in distinct(number, words):
            send(text)
        began = time.perf_counter()
        signal_all(workers, signal.SIGCONT)
        while not drained():
            time.sleep(0.01)
        return number / (time.perf_counter() - began)

    return median(once)


def signal_all(processes, number):
    for process in processes:
        os.killpg(process.pid, number)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def until_idle(processes):
    used = -1
    while processes and (now := sum(map(cpu_seconds, processes))) > used + 0.05:
        used = now
        time.sleep(0.7)
