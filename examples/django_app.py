"""A Django chat endpoint that answers at once and has each reply scored in the background.

    python examples/django_app.py runserver
    curl localhost:8000/chat --json '{"conversation_id": "c1", "message": "Hello"}'

It needs a persona named `moss`; docs/integrating.md makes one.
"""

import json
import logging
import secrets

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from voicedrift import Client
from voicedrift.errors import Unavailable

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["localhost", "127.0.0.1"],
    SECRET_KEY=secrets.token_hex(),
)
drift = Client()


def draft_reply(message: str) -> str:
    """Call your model here. This one echoes, so that you can try any voice."""
    return message


@require_POST
def chat(request: HttpRequest) -> JsonResponse:
    match _json_body(request):
        case {"conversation_id": str(conversation_id), "message": str(message)}:
            reply = draft_reply(message)
        case _:
            return JsonResponse({"error": "Send `conversation_id` and `message`."}, status=400)
    try:
        # An alert arrives later, by webhook: see webhook_receiver.py.
        reply_id = drift.submit("moss", reply, conversation_id=conversation_id).id
    except Unavailable as error:
        logging.warning("Sent unscored: %s", error)
        reply_id = None
    return JsonResponse({"reply": reply, "id": reply_id})


def _json_body(request: HttpRequest) -> object:
    try:
        return json.loads(request.body)
    except ValueError:
        return None


urlpatterns = [path("chat", chat)]

if __name__ == "__main__":
    execute_from_command_line()
