"""The service's HTTP API: routes, the scheduler and the dashboard."""
