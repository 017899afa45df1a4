"""The client under a host's process model: greenlets, and an interpreter that is exiting."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.servers import eventually, free_port

WSGI = """
from voicedrift import Client
client = Client()
def app(environ, start_response):
    text = environ["PATH_INFO"][1:]
    client.submit("moss", text, timeout=60)
    start_response("200 OK", [])
    return [client.check("moss", text, timeout=60).text.encode()]
"""

AT_EXIT = """
import atexit, sys
from voicedrift import Client, VoicedriftError
client, key = Client(), sys.argv[1]
if key == "used":
    client.check("moss", "Aye.", timeout=60)
@atexit.register
def last_words():
    print(client.submit("moss", "Goodnight.", key, timeout=60).id)
    try:
        print(client.check("moss", "Aye.", timeout=60).outcome)
    except VoicedriftError as error:
        print(error.code)
"""


@pytest.mark.parametrize("mode", ["served", "embedded"])
def test_it_works_in_a_preloaded_app_on_gevent(request, mode):
    system, address = request.getfixturevalue(mode), f"127.0.0.1:{free_port()}"
    system.write("wsgi.py", WSGI)
    command = f"-m gunicorn -k gevent --preload --no-control-socket -b {address} wsgi:app"
    server = system.start(*command.split(), program="python")
    eventually(lambda: "Booting worker" in server.log.read_text())
    texts = [f"Row{n}" for n in range(12)]
    with httpx.Client(timeout=90) as http, ThreadPoolExecutor(12) as threads:
        assert list(threads.map(lambda n: http.get(f"http://{address}/{n}").text, texts)) == texts
    system.kill(server)


@pytest.mark.parametrize("key", ["used", "unused"])
@pytest.mark.parametrize(("mode", "checked"), [("served", "shipped"), ("embedded", "unavailable")])
def test_a_reply_submitted_at_exit_is_kept(request, mode, checked, key):
    system = request.getfixturevalue(mode)
    done = system.run("-c", AT_EXIT, key, program="python")
    assert (done.stdout.split(), done.stderr) == ([key, checked], "")
    reuse = f"from voicedrift import Client; Client().check('moss', 'Other.', {key!r}, timeout=60)"
    later = system.start("-c", reuse, program="python")
    assert later.wait(120) == 1 and "IdConflict" in later.log.read_text()
