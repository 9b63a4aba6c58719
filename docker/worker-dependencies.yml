# The dependencies of `docker compose up worker`: the local API and Redis, or none if NIRVIS_REDIS_URL is set.
services:
  service:
    depends_on:
      api:
        condition: service_healthy
  service-remote: {}
