# The team set-up. docs/operations.md says what goes in .env.
name: devorch

x-devorch: &devorch
  build:
    context: .
    args:
      UID: ${DEVORCH_UID:-1000}
      ENGINES: ${DEVORCH_ENGINES:-}
      PACKAGES: ${DEVORCH_PACKAGES-build-essential cargo default-jdk-headless golang-go gradle maven}
  init: true
  restart: unless-stopped
  environment: &environment
    DEVORCH_HOME: /data
    DEVORCH_DATABASE_URL: ${DEVORCH_DATABASE_URL:-postgresql://devorch:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/devorch}
    DEVORCH_BROKER_URL: ${DEVORCH_BROKER_URL:-redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0}
    DEVORCH_SANDBOX: ${DEVORCH_SANDBOX:-}
    DEVORCH_LEASE_SECONDS: ${DEVORCH_LEASE_SECONDS:-}
    DEVORCH_WORKER_THREADS: ${DEVORCH_WORKER_THREADS:-}
    DEVORCH_PARALLEL_SUITES: ${DEVORCH_PARALLEL_SUITES:-}
    DEVORCH_OUTAGE_SECONDS: ${DEVORCH_OUTAGE_SECONDS:-}
    DEVORCH_MIN_FREE_MB: ${DEVORCH_MIN_FREE_MB:-}
    DEVORCH_RETENTION_DAYS: ${DEVORCH_RETENTION_DAYS:-}
    DEVORCH_MACHINE: ${DEVORCH_MACHINE:-}
    DEVORCH_PUBLIC_URL: ${DEVORCH_PUBLIC_URL:-http://localhost:8000}
    # A proxy on the host reaches the published port from an address of Docker's network.
    DEVORCH_TRUSTED_PROXIES: ${DEVORCH_TRUSTED_PROXIES:-${DEVORCH_PUBLIC_URL:+172.16.0.0/12}}
    DEVORCH_GITHUB_TOKEN: ${DEVORCH_GITHUB_TOKEN:-}
    DEVORCH_GITHUB_URL: ${DEVORCH_GITHUB_URL:-}
    DEVORCH_GITHUB_APP_ID: ${DEVORCH_GITHUB_APP_ID:-}
    DEVORCH_GITHUB_APP_KEY: ${DEVORCH_GITHUB_APP_KEY:-}
    DEVORCH_GITEA_URL: ${DEVORCH_GITEA_URL:-}
    DEVORCH_GITEA_TOKEN: ${DEVORCH_GITEA_TOKEN:-}
    DEVORCH_WEBHOOK_URL: ${DEVORCH_WEBHOOK_URL:-}
    DEVORCH_WEBHOOK_SECRET: ${DEVORCH_WEBHOOK_SECRET:-}
    GIT_SSH_COMMAND: ssh -i /ssh/key -o IdentitiesOnly=yes -o UserKnownHostsFile=/ssh/known_hosts
  volumes:
    - ${DEVORCH_DATA:-data}:/data
    - ${DEVORCH_REPOS:-repos}:/repos:rw # a push into a read-only mount fails
    - ${DEVORCH_SSH:-ssh}:/ssh:ro # no sandbox can see it
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: devorch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=devorch]
      interval: 5s
      retries: 12

  # Nothing in Redis needs to last: the reconciler sends again whatever is lost.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it in .env}", --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12

  migrate:
    <<: *devorch
    command: [devorch, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *devorch
    command: [devorch, web, --bind, "0.0.0.0:8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
      start_period: 30s

  # Scale this one: docker compose up --scale worker=3
  worker:
    <<: *devorch
    command: [devorch, worker]
    env_file: [{path: .env, required: false}] # for a proxy, and for what `sandbox.env` names
    environment:
      <<: *environment
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      ANTHROPIC_BASE_URL: ${ANTHROPIC_BASE_URL:-https://api.anthropic.com}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      OPENAI_BASE_URL: ${OPENAI_BASE_URL:-https://api.openai.com/v1}
    stop_grace_period: 75s # time for a reply that is already being paid for
    # bubblewrap creates user namespaces and mounts its own /proc, which Docker's defaults forbid.
    security_opt:
      - seccomp=unconfined
      - apparmor=${DEVORCH_APPARMOR:-unconfined}
      - systempaths=unconfined
    cap_drop: [ALL]
    cap_add: [SETFCAP] # only user 0 gets it, and cannot create a user namespace without it
    healthcheck:
      test: [CMD, devorch, alive, short, long]
      start_period: 30s

  beat:
    <<: *devorch
    command: [devorch, beat]
    healthcheck:
      test: [CMD, devorch, alive, beat]
      start_period: 30s

volumes:
  data:
  postgres:
  repos:
  ssh:
