"""A loopback LLM server that streams what a test scripts, step by step."""

import json
import re
import select
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import voices

KEY = "sk-upstream-0123456789"
DONE = b"data: [DONE]\n\n"
#: A step that drops the connection.
BREAK = object()
MODELS = {"object": "list", "data": [{"id": "m", "object": "model", "owned_by": "x", "odd": 1}]}


def event(*choices, **fields):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return b"data: " + json.dumps({**head, "choices": choices, **fields}).encode() + b"\n\n"


def delta(index=0, finish_reason=None, **fields):
    return event({"index": index, "delta": fields, "finish_reason": finish_reason})


def words(text, index=0):
    return [delta(index, content=word) for word in re.findall(r"\s*\S+|\s+", text)]


def ending(index=0):
    return [delta(index, "stop"), event(usage={"total_tokens": 7}), DONE]


def streamed(text):
    return [delta(role="assistant", content=""), *words(text), *ending()]


def whole(*texts):
    choices = [
        {"index": index, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        for index, text in enumerate(texts)
    ]
    return {"id": "chatcmpl-1", "object": "chat.completion", "choices": choices, "odd": [1.50]}


@dataclass
class Script:
    """A dict or bytes is a whole body. A list has bytes to send and events to wait for."""

    answer: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    model: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: Each request's headers and bytes.
    requests: list = field(default_factory=list)
    hung_up: threading.Event = field(default_factory=threading.Event)

    @property
    def sent(self):
        if isinstance(self.answer, list):
            return b"".join(step for step in self.answer if isinstance(step, bytes))
        return self.answer if isinstance(self.answer, bytes) else json.dumps(self.answer).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._whole(Script(MODELS))

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(raw)
        script = self.server.scripts.get(body["model"])
        script = script or Script(whole(self.server.llm(body["messages"])))
        script.requests.append((self.headers, raw))
        with suppress(ConnectionError):
            self._stream(script) if isinstance(script.answer, list) else self._whole(script)

    def _head(self, script, headers):
        self.send_response(script.status)
        for name, value in (headers | script.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _whole(self, script):
        self._head(script, {"Content-Type": "application/json", "Content-Length": len(script.sent)})
        self.wfile.write(script.sent)

    def _stream(self, script):
        self._head(script, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.close_connection = True
        for step in script.answer:
            if step is BREAK:
                return
            if isinstance(step, bytes):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(step), step))
            while isinstance(step, threading.Event) and not step.is_set():
                if select.select([self.connection], [], [], 0.01)[0]:
                    script.hung_up.set()
                    return
        self.close_connection = False
        self.wfile.write(b"0\r\n\r\n")


class Upstream(ThreadingHTTPServer):
    """A request's `model` chooses its script. Any other, such as a recovery's, goes to `llm`."""

    request_queue_size = 128
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts, self.llm = {}, voices.llm
        self.env = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self.server_port}/v1",
            "OPENAI_API_KEY": KEY,
            "VOICEDRIFT_LLM_MODEL": "loopback",
        }

    def will(self, answer, **options):
        script = Script(answer, **options)
        self.scripts[script.model] = script
        return script

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
