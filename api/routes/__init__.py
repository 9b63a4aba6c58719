"""The HTTP routes. Each translates its arguments, calls the scheduler and formats the response."""
