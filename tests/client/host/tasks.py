"""A host app's Celery app, configured by CELERY_* variables."""

from celery import Celery, current_app, current_task, shared_task

from voicedrift import Client

app = Celery("host")


@shared_task
def add(a, b):
    return a + b


@app.task
def vet(text):
    checked = Client().check("moss", text, timeout=60)
    submitted = Client().submit("moss", text, timeout=60).result(60)
    return {
        "outcomes": [checked.outcome, submitted.outcome],
        "app": current_app.main,
        "task": current_task.name,
        "children": len(current_task.request.children),
        "sum": add.delay(1, 2).id,
    }
