"""The demo's stand-in for an LLM: it knows a few drafts by heart, and refuses all else."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self


class _Handler(BaseHTTPRequestHandler):
    server: "ScriptedLlm"

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        asked = request["messages"][-1]["content"]
        text = next((new for draft, new in self.server.rewrites.items() if draft in asked), None)
        if text and "SAME or DIFFERENT" in asked:
            text = "SAME"
        refusal = None if text else "The demo's stand-in has no script for this."
        message = {"role": "assistant", "content": text, "refusal": refusal}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_: object) -> None:
        pass


class ScriptedLlm(ThreadingHTTPServer):
    """Listens on a free loopback port. Enter it before the settings are first read."""

    def __init__(self, rewrites: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.rewrites = rewrites

    def __enter__(self) -> Self:
        os.environ.update(
            VOICEDRIFT_LLM_MODEL="scripted-stand-in",
            OPENAI_BASE_URL=f"http://127.0.0.1:{self.server_port}/v1",
            OPENAI_API_KEY="unused",
            no_proxy="127.0.0.1",
        )
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
