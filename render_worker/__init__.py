"""The `nirvis` command and the Celery worker."""
