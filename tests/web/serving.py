"""A real `voicedrift serve`, and HTTP clients for it."""

import json
import re
from urllib.parse import quote

import httpx

from tests.support import databases, voices
from tests.support.servers import eventually

ADMIN_KEY = "an-admin-key-for-tests"
_AS_A_WORKER = """
import sys
from voicedrift.replies import scoring
from voicedrift.schemas import Submission
persona, reply_id, text = sys.argv[1:]
scoring.score([scoring.Request(Submission.of(persona, id=reply_id, text=text))])
"""


class Server:
    """Calls on it go out with `key`, or with the admin key that it printed."""

    def __init__(self, system, key=ADMIN_KEY, port=0):
        self.system = system
        self.uploads = system.folder / "uploads"
        self.uploads.mkdir(exist_ok=True)
        env = {"VOICEDRIFT_API_KEY": key or "", "TMPDIR": str(self.uploads)}
        self.process = system.start("serve", "--port", port, env=env)
        self.url = eventually(self._address)
        self.key = key or "".join(re.findall(r"^vd_\S+", self.log(), re.MULTILINE))
        self.http = self.client(self.key)

    def _address(self):
        assert self.process.poll() is None, self.log()
        found = re.search(r"dashboard at (\S+) and", self.log())
        return found and found[1]

    def log(self):
        return self.process.log.read_text()

    def client(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)

    def call(self, method, path, status=200, **options):
        response = self.http.request(method, path, **options)
        assert response.status_code == status, response.text + self.system.logs()
        return response.json() if response.content else None

    def get(self, path, status=200, **query):
        return self.call("GET", path, status, params=query)

    def post(self, path, body=None, status=200):
        # Escaped to ASCII, which is the only way that JSON can carry a lone surrogate.
        return self.call("POST", path, status, content=None if body is None else json.dumps(body))

    def ended(self, path):
        """A build or a run, once it is over."""
        return eventually(
            lambda: (found := self.get(path))["state"] in ("finished", "failed") and found
        )

    def add_persona(self, name, **contract):
        """Straight into its database."""
        sqlite = f"sqlite:///{self.system.env['VOICEDRIFT_HOME']}/voicedrift.db"
        with databases.writing_to(
            self.system.env.get("VOICEDRIFT_DATABASE_URL", sqlite)
        ) as session:
            databases.store_persona(session, name, **contract)
        return name

    def build_persona(self, name, **contract):
        body = {"name": name, "examples": voices.EXAMPLES, "contract": contract}
        build = self.ended(f"/v1/builds/{self.post('/v1/personas', body, 202)['id']}")
        assert build["state"] == "finished", build
        return name

    def score(self, persona, text, status=200, **fields):
        body = {"text": text, "timeout": 60} | fields
        return self.post(f"/v1/personas/{persona}/replies", body, status)

    def submit_unheard(self, persona, reply_id):
        """As from `Client.submit`, which cannot know whether there is such a persona."""
        self.system.run("-c", _AS_A_WORKER, persona, reply_id, voices.DRAFT, program="python")

    def verdict(self, reply_id):
        path = f"/v1/replies/{in_path(reply_id)}"
        return eventually(lambda: (r := self.http.get(path)).status_code == 200 and r.json())

    def pages(self, path, **query):
        """Every item of a list."""
        items = []
        while True:
            page = self.get(path, **query)
            items += page["items"]
            if not page["next_cursor"]:
                return items
            query["cursor"] = page["next_cursor"]


def in_path(text):
    return quote(text, safe="")
