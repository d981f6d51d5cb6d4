# A bot on PostgreSQL. It reads replylane.toml and .env in this folder: see docs/operations.md.
name: replylane

services:
  bot:
    build: ..
    init: true  # reaps what MCP servers and commands leave behind
    restart: unless-stopped
    stop_grace_period: 60s
    env_file: .env
    volumes:
      - data:/data
      - ./replylane.toml:/data/replylane.toml:ro
    depends_on:
      db:
        condition: service_healthy

  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: replylane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in .env, from openssl rand -hex 24}
    volumes:
      - db:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets a new volume up answers on its socket too.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, replylane]
      interval: 2s
      retries: 30

volumes:
  data:
  db:
