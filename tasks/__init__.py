"""Thin Celery tasks. Each takes ids, calls a service, and publishes what follows the commit."""
