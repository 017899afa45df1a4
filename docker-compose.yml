# cp .env.example .env, fill it in, then: docker compose up --build --detach

x-voicedrift: &voicedrift
  build: .
  init: true
  restart: unless-stopped
  # Time for running tasks to end. Any that do not are taken up again.
  stop_grace_period: 30s
  env_file: .env
  environment:
    VOICEDRIFT_BROKER_URL: redis://:${REDIS_PASSWORD:?see .env.example}@redis:6379/0
    VOICEDRIFT_DATABASE_URL: postgresql://voicedrift:${POSTGRES_PASSWORD:?see .env.example}@postgres:5432/voicedrift
    VOICEDRIFT_API_KEY: ${VOICEDRIFT_API_KEY:?see .env.example}
    VOICEDRIFT_FLOWER_AUTH: ${VOICEDRIFT_FLOWER_AUTH:?see .env.example}
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-checked: &checked
  interval: 30s
  timeout: 15s
  retries: 3
  start_period: 30s

services:
  redis:
    image: redis:7-alpine
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?see .env.example}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see .env.example}
    # For a web app on this machine that uses the Python client.
    ports: ["127.0.0.1:${BROKER_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped
    healthcheck:
      <<: *checked
      interval: 5s
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: voicedrift
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see .env.example}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      <<: *checked
      interval: 5s
      # Over TCP: while the image first sets itself up, only the socket answers.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, voicedrift]

  migrate:
    <<: *voicedrift
    command: [voicedrift, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  live:
    <<: *voicedrift
    command: [voicedrift, worker, --queue, live]
    healthcheck:
      <<: *checked
      test: [CMD, voicedrift, doctor, --ping, live]

  # Recoveries and webhooks, which mostly wait for other servers.
  actions:
    <<: *voicedrift
    command: [voicedrift, worker, --queue, llm, --queue, webhooks]
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, "voicedrift doctor --ping llm && voicedrift doctor --ping webhooks"]

  bulk:
    <<: *voicedrift
    command: [voicedrift, worker, --queue, bulk]
    # A container competes for CPU by its share, whatever its processes' niceness.
    cpu_shares: 64
    healthcheck:
      <<: *checked
      test: [CMD, voicedrift, doctor, --ping, bulk]

  schedule:
    <<: *voicedrift
    command: [voicedrift, schedule]
    healthcheck:
      <<: *checked
      test: [CMD, voicedrift, doctor, --ping, schedule]

  serve:
    <<: *voicedrift
    command: [voicedrift, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${SERVE_PORT:-8000}:8000"]
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen("http://127.0.0.1:8000/healthz")

  flower:
    <<: *voicedrift
    command: [voicedrift, flower, --host, 0.0.0.0, --port, "5555"]
    ports: ["127.0.0.1:${MONITOR_PORT:-5555}:5555"]
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen("http://127.0.0.1:5555/healthcheck")

volumes:
  redis:
  postgres:
