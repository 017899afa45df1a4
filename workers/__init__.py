"""The `celery -A voicedrift.workers` target: the app with its tasks, schedule and start-up."""

from voicedrift.tasks import sweep
from voicedrift.tasks.app import app
from voicedrift.workers import doctor  # noqa: F401  (it adds the command that workers answer)
from voicedrift.workers.startup import WarmUp

__all__ = ["app"]

app.conf.beat_schedule = {
    periodic.name: {"task": periodic.name, "schedule": 2.0}
    for periodic in (sweep.sweep_overdue, sweep.watch_slow_drift)
}
app.steps["worker"].add(WarmUp)
