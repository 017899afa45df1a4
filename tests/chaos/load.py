"""Traffic through every interface, with a ledger of what was accepted and answered."""

import itertools
import random
import threading
import time
from contextlib import suppress

import httpx
from redis import RedisError

from tests.support import voices
from voicedrift import Client
from voicedrift.errors import Overloaded, Unavailable

PERSONAS = {"warns": "warn", "blocks": "block", "recovers": "auto_recover"}


class Load:
    def __init__(self, rig, seed, per_second):
        #: By reply id: "broker" or "database", whichever had it when the caller was told so.
        self.accepted = {}
        #: By reply id: the outcome and score that a caller was given.
        self.answered = {}
        self.errors = []
        self._rig, self._random = rig, random.Random(seed)
        self._numbers = itertools.count()
        self._stop = threading.Event()
        # Each interface, with its share of the replies and how many it sends a call.
        senders = [(self._post_and_wait, 0.05, 1), (self._post_batch, 0.45, 20)]
        if rig.redis:
            self._client = Client(rig.redis.url)
            senders += [(self._submit, 0.45, 1), (self._check, 0.05, 1)]
        self._threads = [
            threading.Thread(target=self._repeat, args=(send, size / (share * per_second)))
            for send, share, size in senders
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, send, interval):
        pause = 0
        while not self._stop.wait(pause):
            began = time.monotonic()
            try:
                if self._queue_is_long():
                    raise Overloaded
                send(self._random.choice(list(PERSONAS)))
                pause = began + interval - time.monotonic()
            except Overloaded:
                pause = 0.3
            except (Unavailable, httpx.HTTPError):
                pause = 0.2
            except Exception as error:
                self.errors.append(repr(error))

    def _queue_is_long(self):
        """A machine that cannot keep up would otherwise measure its backlog, not its faults."""
        with suppress(RedisError):
            return self._rig.redis and self._rig.redis.client.llen("voicedrift.live") > 400

    def _reply(self):
        number = next(self._numbers)
        text = voices.DRAFT if self._random.random() < 0.05 else voices.IN_VOICE[number % 4]
        return {"id": f"r{number}", "text": text, "conversation_id": f"c{number // 30}"}

    def _submit(self, persona):
        self.accepted[self._client.submit(persona, **self._reply()).id] = "broker"

    def _check(self, persona):
        self._note(self._client.check(persona, **self._reply()).model_dump())

    def _post_and_wait(self, persona):
        response = self._post(f"/personas/{persona}/replies", self._reply() | {"timeout": 5})
        if response.status_code in (200, 409):
            body = response.json()
            self._note(body["error"]["details"] if "error" in body else body)

    def _post_batch(self, persona):
        body = {"replies": [self._reply() for _ in range(20)], "wait": False}
        if self._post(f"/personas/{persona}/replies/batch", body).status_code == 202:
            self.accepted.update({reply["id"]: "database" for reply in body["replies"]})

    def _post(self, path, body):
        response = self._rig.http.post(path, json=body)
        assert response.status_code in (200, 202, 409, 429, 503), response.text
        if response.status_code == 429:
            raise Overloaded
        return response

    def _note(self, verdict):
        self.accepted[verdict["id"]] = "database"
        self.answered[verdict["id"]] = (
            verdict["outcome"],
            verdict["original_score"] or verdict["score"],
        )
