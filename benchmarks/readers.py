"""Each log reader's rate and peak memory, at the usual size and at ten times that.

Run as `python benchmarks/readers.py [REPLIES [LOG ...]]`. Each log is read in a fresh process.
"""

import csv
import gzip
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from voicedrift.chatlogs import LoggedReply, open_log

Records = Iterator[dict[str, Any]]

PROMPT = "Where has my parcel got to?"
TURNS = 4


def reply(number: int) -> str:
    return f"Parcel {number} left the depot at dawn, and I expect it at your door by tea time. " * 2


def simple(size: int) -> Records:
    return ({"id": f"r{n}", "text": reply(n)} for n in range(size))


def detailed(size: int) -> Records:
    for n, record in enumerate(simple(size)):
        yield record | {"conversation_id": f"c{n // TURNS}", "timestamp": "2025-01-31T09:30:00Z"}


def chats(size: int) -> Records:
    for start in range(0, size, TURNS):
        said = [(("user", PROMPT), ("assistant", reply(n))) for n in range(start, start + TURNS)]
        yield {"messages": [{"role": r, "content": text} for pair in said for r, text in pair]}


def requests(size: int) -> Records:
    for chat in chats(size):
        for at in range(1, 2 * TURNS, 2):
            response = {"choices": [{"message": chat["messages"][at]}]}
            yield {"request": {"messages": chat["messages"][:at]}, "response": response}


def langfuse(size: int) -> Records:
    for call in requests(size):
        texts = {"input": json.dumps(call["request"]), "output": json.dumps(call["response"])}
        yield {"type": "GENERATION", "trace_id": "t", **texts}


def chatgpt(size: int) -> Records:
    for chat in chats(size):
        mapping = {
            str(n): {
                "parent": str(n - 1),
                "message": {"author": {"role": m["role"]}, "content": {"parts": [m["content"]]}},
            }
            for n, m in enumerate(chat["messages"])
        }
        yield {"mapping": mapping, "current_node": str(2 * TURNS - 1)}


def claude(size: int) -> Records:
    return ({"chat_messages": chat["messages"]} for chat in chats(size))


def sillytavern(size: int) -> Records:
    return ({"name": "Ada", "is_user": False, "mes": reply(n)} for n in range(size))


def messages(size: int) -> Records:
    for number, chat in enumerate(chats(size)):
        yield from ({"conversation_id": f"c{number}", **message} for message in chat["messages"])


def open_webui(size: int) -> Records:
    for chat in chats(size):
        nodes = {str(n): {"parentId": str(n - 1), **m} for n, m in enumerate(chat["messages"])}
        yield {"chat": {"history": {"currentId": str(2 * TURNS - 1), "messages": nodes}}}


def librechat(size: int) -> Records:
    for chat in chats(size):
        tree: list[dict[str, Any]] = []
        for n, m in reversed(list(enumerate(chat["messages"]))):
            own = {"messageId": str(n), "isCreatedByUser": n % 2 == 0, "text": m["content"]}
            tree = [own | {"children": tree}]
        yield {"messagesTree": tree}


def ai_studio(size: int) -> Records:
    for chat in chats(size):
        chunks = [{"role": m["role"], "text": m["content"]} for m in chat["messages"]]
        yield {"chunkedPrompt": {"chunks": chunks}}


def langchain(size: int) -> Records:
    for m in messages(size):
        kind = "HumanMessage" if m["role"] == "user" else "AIMessage"
        yield {"lc": 1, "type": "constructor", "id": [kind], "kwargs": {"content": m["content"]}}


def langsmith(size: int) -> Records:
    for call in requests(size):
        yield {"run_type": "llm", "inputs": call["request"], "outputs": call["response"]}


def opentelemetry(size: int) -> Records:
    for call in requests(size):
        said = {
            "gen_ai.input.messages": call["request"]["messages"],
            "gen_ai.output.messages": [call["response"]["choices"][0]["message"]],
        }
        pairs = [{"key": k, "value": {"stringValue": json.dumps(v)}} for k, v in said.items()]
        yield {"scopeSpans": [{"spans": [{"spanId": "", "attributes": pairs}]}]}


def bedrock(size: int) -> Records:
    for n in range(size):
        message = {"role": "assistant", "content": [{"text": reply(n)}]}
        yield {"output": {"message": message}, "stopReason": "end_turn"}


def bedrock_log(size: int) -> Records:
    for response in bedrock(size):
        yield {"schemaType": "ModelInvocationLog", "output": {"outputBodyJson": response}}


def bot_framework(size: int) -> Records:
    for m in messages(size):
        ends = {"from": {"role": m["role"]}, "conversation": {"id": m["conversation_id"]}}
        yield {"type": "message", **ends, "text": m["content"]}


def copilot_studio(size: int) -> Records:
    for number, chat in enumerate(chats(size)):
        said = enumerate(chat["messages"], 1)
        own = [{"type": "message", "from": {"role": n % 2}, "text": m["content"]} for n, m in said]
        yield {"conversationtranscriptid": f"c{number}", "content": json.dumps({"activities": own})}


def rasa(size: int) -> Records:
    for number, chat in enumerate(chats(size)):
        said = enumerate(chat["messages"])
        events = [{"event": ("user", "bot")[n % 2], "text": m["content"]} for n, m in said]
        yield {"sender_id": f"c{number}", "events": events}


def telegram(size: int) -> Records:
    for chat in chats(size):
        said = enumerate(chat["messages"])
        own = [
            {"type": "message", "from_id": f"user{n % 2}", "text": m["content"]} for n, m in said
        ]
        yield {"type": "bot_chat", "id": 1, "messages": own}


def intercom(size: int) -> Records:
    for chat in chats(size):
        first, *rest = ({"author": m, "body": f"<p>{m['content']}</p>"} for m in chat["messages"])
        yield {"source": first, "conversation_parts": {"conversation_parts": rest}}


def transcript(size: int) -> Records:
    return ({"text": f"[09:30] {m['role']}: {m['content']}"} for m in messages(size))


def write_lines(path: Path, records: Records) -> None:
    with (partial(gzip.open, compresslevel=1) if path.suffix == ".gz" else open)(path, "wt") as out:
        if path.suffix == ".txt":
            out.writelines(record["text"] + "\n" for record in records)
        else:
            out.writelines(json.dumps(record) + "\n" for record in records)


def write_array(path: Path, records: Records, before: str = "", after: str = "") -> None:
    with path.open("w") as out:
        out.write(f"{before}[{json.dumps(next(records))}")
        out.writelines("," + json.dumps(record) for record in records)
        out.write(f"]{after}")


def write_csv(path: Path, records: Records) -> None:
    with path.open("w", newline="") as out:
        writer = csv.DictWriter(out, ["id", "text"])
        writer.writeheader()
        writer.writerows(records)


def write_parquet(path: Path, records: Records) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetWriter(path, pa.schema({"id": pa.string(), "text": pa.string()})) as writer:
        while rows := list(islice(records, 50_000)):
            writer.write_table(pa.Table.from_pylist(rows))


def write_workbook(path: Path, records: Records) -> None:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["id", "text"])
    for record in records:
        sheet.append(list(record.values()))
    book.save(path)


CASES: dict[str, tuple[str, Callable[[int], Records], Callable[[Path, Records], None]]] = {
    "JSON Lines, id and text": ("jsonl", simple, write_lines),
    "JSON Lines, with time and conversation": ("jsonl", detailed, write_lines),
    "JSON Lines, gzip": ("jsonl.gz", simple, write_lines),
    "JSON array": ("json", simple, write_array),
    "JSON array under a key": ("json", simple, partial(write_array, before='{"data":', after="}")),
    "CSV": ("csv", simple, write_csv),
    "Parquet": ("parquet", simple, write_parquet),
    "Excel": ("xlsx", simple, write_workbook),
    "Plain text": ("txt", simple, write_lines),
    "Transcript": ("txt", transcript, write_lines),
    "Chat messages": ("jsonl", chats, write_lines),
    "Requests with history": ("jsonl", requests, write_lines),
    "Langfuse": ("jsonl", langfuse, write_lines),
    "ChatGPT export": ("json", chatgpt, write_array),
    "Claude export": ("json", claude, write_array),
    "SillyTavern": ("jsonl", sillytavern, write_lines),
    "Open WebUI": ("json", open_webui, write_array),
    "LibreChat, nested": ("jsonl", librechat, write_lines),
    "Google AI Studio": ("jsonl", ai_studio, write_lines),
    "LangChain": ("json", langchain, write_array),
    "LangSmith": ("jsonl", langsmith, write_lines),
    "OpenTelemetry": ("jsonl", opentelemetry, write_lines),
    "Bedrock Converse": ("jsonl", bedrock, write_lines),
    "Bedrock invocation log": ("jsonl", bedrock_log, write_lines),
    "Bot Framework": ("transcript", bot_framework, write_array),
    "Copilot Studio": ("jsonl", copilot_studio, write_lines),
    "Rasa": ("jsonl", rasa, write_lines),
    "Telegram": ("jsonl", telegram, write_lines),
    "Intercom": ("jsonl", intercom, write_lines),
}


def peak_megabytes() -> float:
    """Not from getrusage, which would count the parent's peak too."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10


def read(path: Path) -> tuple[int, float, float]:
    start = time.process_time()
    with open_log(path) as log:
        replies = sum(isinstance(item, LoggedReply) for item in log)
    child = resource.getrusage(resource.RUSAGE_CHILDREN)  # Parquet and Excel use one.
    seconds = time.process_time() - start + child.ru_utime + child.ru_stime
    return replies, seconds, peak_megabytes() + child.ru_maxrss / 2**10


def measure(case: str, size: int) -> dict[str, Any]:
    suffix, make, write = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"log.{suffix}")
        write(path, make(size))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            replies, seconds, peak = pool.apply(read, (path,))
    if replies != size:
        raise SystemExit(f"{case}: read {replies:,} of {size:,} replies.")
    return {"reader": case, "replies": size, "per_cpu_second": size / seconds, "peak_mb": peak}


def main(size: int = 20_000, cases: Sequence[str] = ()) -> None:
    size -= size % TURNS
    print(f"| log | replies/CPU-s at {size:,} | peak MB | at {10 * size:,} | peak MB |")
    print("|---|--:|--:|--:|--:|")
    for case in cases or CASES:
        runs = [measure(case, size), measure(case, 10 * size)]
        cells = [f"{round(run['per_cpu_second'], -2):,.0f} | {run['peak_mb']:.0f}" for run in runs]
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), cases=sys.argv[2:])
