"""A loopback server that speaks OpenAI chat, OpenAI embeddings and Voyage embeddings.

with VendorServer() as vendors:
    os.environ.update(vendors.env)
    vendors.chat = lambda messages: "Arr."
    vendors.fail("server_error", times=2)
"""

import base64
import hashlib
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import orjson

KEY = "sk-loopback-0123456789"
CHAT, OPENAI, VOYAGE = "/v1/chat/completions", "/v1/embeddings", "/voyage/v1/embeddings"
# Texts in a request, tokens in a request, tokens in a text.
LIMITS = {OPENAI: (2_048, 300_000, 8_192), VOYAGE: (1_000, 120_000, 32_000)}

# Status, OpenAI's type and code, and a message. Like real ones, they may echo the request.
ERRORS = {
    "rate_limit": (429, "requests", "rate_limit_exceeded", "Rate limit reached"),
    "server_error": (500, "server_error", None, "The server had an error"),
    "quota": (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota"),
    "bad_key": (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided"),
    "unknown_model": (404, "invalid_request_error", "model_not_found", "No such model"),
    "bad_request": (400, "invalid_request_error", None, "Invalid request"),
}
# Voyage documents no status for a spent quota; 402 is the usual one.
VOYAGE_STATUS = {"unknown_model": 400, "quota": 402}
# Each changes a response's list of (index, vector).
VECTOR_FAULTS = {
    "too_few": lambda items: items[:-1],
    "reordered": lambda items: items[::-1],
    "same_index": lambda items: [(len(items), vector) for _, vector in items],
    "wrong_dimension": lambda items: [(index, vector[:-1]) for index, vector in items],
    "nan": lambda items: [(index, vector * np.nan) for index, vector in items],
    "zero": lambda items: [(index, vector * 0) for index, vector in items],
}
# The message and the finish reason.
CHAT_FAULTS = {
    "refusal": ({"content": None, "refusal": "I can't help with that."}, "stop"),
    "filtered": ({"content": "Well,"}, "content_filter"),
    "cut_off": ({"content": "Well, the first thing to do is wait. " * 1_000}, "length"),
    "broken_off": ({"content": "Well, the first thing to"}, "error"),
    "empty": ({"content": " \n"}, "stop"),
    "no_choices": (None, None),
}
FAULTS = {*ERRORS, *VECTOR_FAULTS, *CHAT_FAULTS, "hang", "disconnect", "html"}


@dataclass
class Request:
    path: str
    body: dict
    #: `time.monotonic()` on arrival.
    time: float
    key: str
    #: The client's port, which tells connections apart.
    port: int

    @property
    def texts(self):
        texts = self.body.get("input", [])
        return [texts] if isinstance(texts, str) else texts


@dataclass
class Response:
    #: JSON, or bytes to send as HTML.
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    #: Blank lines to send before the body, 10 ms apart.
    padding: int = 0


@dataclass
class Fault:
    name: str
    times: int | None = None
    on: str | None = None
    text: str | None = None
    status: int | None = None
    retry_after: object = None

    def applies(self, request):
        chat = request.path == CHAT
        fits = self.name not in (VECTOR_FAULTS if chat else CHAT_FAULTS)
        aimed = self.on in (None, "chat" if chat else "embeddings")
        if not (fits and aimed and self.times != 0):
            return False
        said = request.texts or [turn["content"] for turn in request.body.get("messages", [])]
        return self.text is None or any(self.text in text for text in said)


def vector_for(text, dimension=1024):
    """The unit vector that the server gives this text. Different texts are nearly orthogonal."""
    noise = np.frombuffer(hashlib.shake_128(text.encode()).digest(dimension), np.uint8)
    vector = noise.astype(np.float32) - np.float32(127.5)
    return vector / np.linalg.norm(vector)


def tokens_in(text):
    """Four ASCII characters make a token, and so does any other character."""
    plain = len(text.encode("ascii", "ignore"))
    return -(-plain // 4) + len(text) - plain


class VendorServer:
    def __init__(self, *, chat=None, chat_latency=0.0, embedding_latency=0.0, rpm=None):
        #: Takes the messages and returns the answer's text, or a whole `Response`.
        self.chat = chat or (lambda messages: "Here is what I think of that.")
        self.chat_latency = chat_latency
        self.embedding_latency = embedding_latency
        #: Replaceable, for vectors that mean something.
        self.vector_for = vector_for
        #: Requests allowed in any minute; the rest get 429 and count in `limited`.
        self.rpm = rpm
        self.limited = 0
        #: Tokens allowed in any minute. With it, a 429 has no Retry-After, like Voyage's.
        self.tpm = None
        #: The length of that minute.
        self.window = 60
        #: Above zero, the chat model acts like OpenAI's reasoning models.
        self.reasoning_tokens = 0
        #: False acts like the compatible servers that always send numbers.
        self.base64 = True
        self.requests = []
        self._faults = []
        self._admitted = deque()
        self._lock = threading.Lock()
        self._released = threading.Event()
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "VOICEDRIFT_VOYAGE_BASE_URL": f"{self.url}/voyage/v1",
            "VOYAGE_API_KEY": KEY,
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.clear_faults()
        self._server.stop()

    def fail(self, name, times=None, *, on=None, text=None, status=None, retry_after=None):
        """Answer with one of `FAULTS` for the next `times` requests, or until `clear_faults`.

        `on` narrows it to "chat" or "embeddings", and `text` to requests that contain that text.
        `status` replaces the fault's own. Faults apply in the order they were added.
        """
        assert name in FAULTS, f"Choose from {sorted(FAULTS)}"
        with self._lock:
            self._faults.append(Fault(name, times, on, text, status, retry_after))

    def clear_faults(self):
        """Also hangs up on the requests that hang."""
        with self._lock:
            self._faults.clear()
            self._released.set()
            self._released = threading.Event()

    def answer(self, request):
        """The response, or None to hang up."""
        with self._lock:
            self.requests.append(request)
            fault = self._over_the_cap(request) or self._next_fault(request)
            released = self._released
        if fault.name == "hang":
            released.wait()
        if fault.name in ("hang", "disconnect"):
            return None
        if fault.name == "html" or fault.name in ERRORS:
            return _failure(request, fault)
        if request.path == CHAT:
            time.sleep(self.chat_latency)
            return self._chat(request, fault)
        if request.path in LIMITS:
            time.sleep(self.embedding_latency)
            return _check_input(request) or self._embeddings(request, fault)
        return _error(request, 404, "Not Found")

    def _over_the_cap(self, request):
        if self.rpm is None:
            return None
        while self._admitted and self._admitted[0].time <= request.time - self.window:
            self._admitted.popleft()
        texts = (text for each in (*self._admitted, request) for text in each.texts)
        if len(self._admitted) >= self.rpm or (self.tpm and sum(map(tokens_in, texts)) > self.tpm):
            self.limited += 1
            if self.tpm:
                return Fault("rate_limit")
            wait = self._admitted[0].time + self.window + 1 - request.time
            return Fault("rate_limit", retry_after=int(wait))
        self._admitted.append(request)
        return None

    def _next_fault(self, request):
        fault = next((fault for fault in self._faults if fault.applies(request)), Fault(""))
        if fault.times:
            fault.times -= 1
        return fault

    def _embeddings(self, request, fault):
        items = list(enumerate(map(self.vector_for, request.texts)))
        if spoil := VECTOR_FAULTS.get(fault.name):
            spared = [i for i in items if fault.text and fault.text not in request.texts[i[0]]]
            skip = {index for index, _ in spared}
            items = spared + spoil([item for item in items if item[0] not in skip])
        packed = self.base64 and request.body.get("encoding_format") == "base64"
        data = [
            {"object": "embedding", "index": index, "embedding": _encode(vector, packed)}
            for index, vector in items
        ]
        usage = {"total_tokens": sum(map(tokens_in, request.texts))}
        if request.path == OPENAI:
            usage["prompt_tokens"] = usage["total_tokens"]
        model = request.body["model"]
        return Response({"object": "list", "data": data, "model": model, "usage": usage})

    def _chat(self, request, fault):
        body = request.body
        if self.reasoning_tokens and (old := {"max_tokens", "temperature"} & set(body)):
            message = f"Unsupported parameter: '{min(old)}' is not supported with this model."
            if "max_tokens" in old:
                message += " Use 'max_completion_tokens' instead."
            return _error(request, 400, message, code="unsupported_parameter")
        if fault.name:
            return _completion(body, *CHAT_FAULTS[fault.name])
        text = self.chat(body["messages"])
        if isinstance(text, Response):
            return text
        limit = body.get("max_completion_tokens") or body.get("max_tokens") or 128_000
        room = max(0, limit - self.reasoning_tokens)
        text, ending = (text, "stop") if tokens_in(text) <= room else (text[:room], "length")
        return _completion(body, {"content": text}, ending, min(limit, self.reasoning_tokens))


def _completion(body, message, ending, reasoning=0):
    choices = []
    if message:
        message = {"role": "assistant", "refusal": None, **message}
        choices = [{"index": 0, "message": message, "logprobs": None, "finish_reason": ending}]
    prompt = sum(tokens_in(turn["content"]) for turn in body["messages"])
    written = tokens_in((message or {}).get("content") or "") + reasoning
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": written,
        "total_tokens": prompt + written,
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": int(time.time())}
    return Response({**head, "model": body["model"], "choices": choices, "usage": usage})


def _encode(vector, packed):
    vector = np.asarray(vector, "<f4")
    return base64.b64encode(vector.tobytes()).decode() if packed else vector.tolist()


def _check_input(request):
    most_texts, most_tokens, longest = LIMITS[request.path]
    counts = list(map(tokens_in, request.texts))
    truncates = request.path == VOYAGE and request.body.get("truncation", True)
    if not 0 < len(counts) <= most_texts or 0 in counts:
        return _error(request, 400, f"Input must be 1 to {most_texts} non-empty strings.")
    if max(counts) > longest and not truncates:
        return _error(request, 400, f"This model's maximum context length is {longest} tokens.")
    if sum(min(count, longest) for count in counts) > most_tokens:
        return _error(request, 400, f"The max allowed tokens per submitted batch is {most_tokens}.")
    return None


def _failure(request, fault):
    echo = f"{request.key} {orjson.dumps(request.body).decode()[:2000]}"
    if fault.name == "html":
        response = Response(f"<html><body><h1>Gateway</h1>{echo}</body></html>".encode())
    else:
        status, kind, code, message = ERRORS[fault.name]
        if request.path == VOYAGE:
            status = VOYAGE_STATUS.get(fault.name, status)
        response = _error(request, status, f"{message}: {echo}", kind, code)
    response.status = fault.status or response.status
    if fault.retry_after is not None:
        response.headers["Retry-After"] = fault.retry_after
    return response


def _error(request, status, message, kind="invalid_request_error", code=None):
    error = {"message": message, "type": kind, "param": None, "code": code}
    return Response({"detail": message} if request.path == VOYAGE else {"error": error}, status)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        # Clients time out and get killed.
        with suppress(ConnectionError, orjson.JSONDecodeError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        body = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        request = Request(self.path, body, time.monotonic(), key, self.client_address[1])
        response = self.server.vendors.answer(request)
        if response is None:
            self.close_connection = True
            return
        html = isinstance(response.body, bytes)
        content = response.body if html else orjson.dumps(response.body)
        headers = {
            "Content-Type": "text/html" if html else "application/json",
            "Content-Length": response.padding + len(content),
            **response.headers,
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        reason = self.responses.get(response.status, ["Unknown"])[0]
        unsent = f"HTTP/1.1 {response.status} {reason}\r\n{head}\r\n".encode()
        for _ in range(response.padding):
            self.wfile.write(unsent + b"\n")
            unsent = b""
            time.sleep(0.01)
        self.wfile.write(unsent + content)
        self.close_connection = headers.get("Connection") == "close"


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, vendors):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.vendors = vendors
        self.connections = set()

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
