"""The use cases. They read and write the database, and say what to publish; Celery stays out."""
