"""The loop that renders and publishes identities, and the supervisor of its processes."""
