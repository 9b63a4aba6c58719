"""The Celery worker, and the files and messages that it shares with the API.

The data directory contains all state. Redis contains only messages that the API can send again.
"""
