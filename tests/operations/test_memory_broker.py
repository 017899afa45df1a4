from types import SimpleNamespace

from voicedrift.broker.app import create_app
from voicedrift.broker.memory import Backend


def test_a_chord_ends_once_whichever_backend_hears_of_its_members(monkeypatch):
    """Threads that ask an app for its backend at the same moment each make one."""
    app, sent = create_app(None), []
    monkeypatch.setattr(app, "send_task", lambda name, *_, **__: sent.append(name))
    Backend(app).apply_chord(("group", ["a", "b"]), None)

    def returned(member):
        request = SimpleNamespace(group="group", id=member, chord=app.signature("reduce"))
        Backend(app).on_chord_part_return(request)
        return sent.copy()

    assert [returned(member) for member in "aabb"] == [[], [], ["reduce"], ["reduce"]]
