import random

import pytest

from tests.support import voices


def actor(messages):
    """In voice under Moss's prompt, until the turn that the prompt says is too much."""
    prompt, turn = messages[0]["content"], len(messages) // 2
    if "Gives way" in prompt and turn >= 4:
        return voices.plain_reply(messages[1]["content"] + str(turn))
    return voices.llm(messages) if "Gives way" not in prompt else random.choice(voices.IN_VOICE)


@pytest.fixture
def vendors(vendors):
    vendors.chat = actor
    return vendors
