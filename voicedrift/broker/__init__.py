"""What callers and workers share: the Celery app's settings, its queues, and the inbox."""
