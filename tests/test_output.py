import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

SCRIPT = """
from voicedrift.cli.output import progress_bar, remark, say
with progress_bar("Building [/moss]") as update:
    update(3, None)
    remark("Broken: [/line] 7")
    say("result")
    update(20, 50)
"""


def run(stderr):
    command = [sys.executable, "-c", SCRIPT]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, env=env, check=True)


def test_a_pipe_gets_remarks_and_no_progress_bar():
    done = run(subprocess.PIPE)
    assert (done.stdout, done.stderr) == (b"result\n", b"Broken: [/line] 7\n")


def test_a_terminal_gets_the_bar_with_remarks_on_lines_of_their_own():
    screen, terminal = pty.openpty()
    assert run(terminal).stdout == b"result\n"
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
        while more := reader.read(4096):
            shown += more
    lines = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode()).splitlines()
    assert "Broken: [/line] 7" in lines
    assert any(re.match(r"Building \[/moss\] .* 20/50 replies", line) for line in lines)
