# For the machine that runs the API: publishes Redis for remote workers, and requires a password.
services:
  redis:
    ports: ["${NIRVIS_REDIS_LISTEN:?Set it to this machine's private address and a port, such as 10.0.0.1:6379}:6379"]
    environment:
      REDISCLI_AUTH: ${NIRVIS_REDIS_PASSWORD:?Set it to a long random string, such as the output of openssl rand -hex 24}
