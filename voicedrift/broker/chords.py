"""The result backend on Redis. It only counts a chord's members; nobody waits for a result."""

from typing import Any

from celery import states
from celery.backends.redis import RedisBackend

from voicedrift.broker.connections import connection_class


class ChordBackend(RedisBackend):
    """Without the subscription to results, which stays broken once Redis has restarted."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.connparams["connection_class"] = connection_class(self.url)

    def on_chord_part_return(self, request: Any, *_: Any, **__: Any) -> Any:
        """A member that failed counts too: the reducer reads what became of it in the database."""
        return super().on_chord_part_return(request, states.SUCCESS, None)

    def on_task_call(self, producer: Any, task_id: str) -> None:
        pass

    def add_pending_result(self, result: Any, *args: Any, **options: Any) -> Any:
        return result

    def remove_pending_result(self, result: Any) -> Any:
        return result
