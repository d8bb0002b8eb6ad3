# The gateway with PostgreSQL, an example server, an OpenTelemetry Collector and Jaeger.
# It needs three secrets in .env, and has no defaults for them: see docs/guides/deploy.md.
name: toolgate

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: { driver: local } # which rotates

x-checked: &checked
  interval: 10s
  timeout: 5s
  start_period: 60s

services:
  gateway:
    <<: *confined
    build: .
    init: true # reaps what stdio servers leave behind
    environment:
      DATABASE_URL: postgres://toolgate:${POSTGRES_PASSWORD}@postgres:5432/toolgate?sslmode=disable
      TOOLGATE_KEY: ${TOOLGATE_KEY}
      TOOLGATE_ADMIN_TOKEN: ${TOOLGATE_ADMIN_TOKEN}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
    volumes:
      - ./deploy/compose/toolgate.yaml:/etc/toolgate/toolgate.yaml:ro
      - ./policies:/etc/toolgate/policies:ro
      - ./schemas:/etc/toolgate/schemas:ro
      - state:/var/lib/toolgate
    ports: ["127.0.0.1:8420:8420", "127.0.0.1:8421:8421"]
    networks: [agents, tools, store, telemetry]
    healthcheck:
      <<: *checked
      test: [CMD, toolgate, ready]
    stop_grace_period: 40s
    depends_on:
      postgres: { condition: service_healthy }
      notes: { condition: service_healthy }
      collector: { condition: service_started }

  notes:
    <<: *confined
    build: .
    command: [example-server, --listen, "0.0.0.0:8430"]
    init: true
    healthcheck:
      <<: *checked
      test: [CMD, toolgate, example-server, --probe, "127.0.0.1:8430"]
    networks: [tools]

  postgres:
    <<: *confined
    image: postgres:17-bookworm
    user: postgres
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - ./deploy/compose/postgres.sql:/docker-entrypoint-initdb.d/toolgate.sql:ro
      - database:/var/lib/postgresql/data
    tmpfs: ["/var/run/postgresql:mode=1777", /tmp]
    healthcheck:
      # Over TCP, which the server that runs the first set-up does not offer.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 30
    networks: [store]

  collector:
    <<: *confined
    image: otel/opentelemetry-collector:0.120.0
    command: [--config=/etc/collector.yaml]
    volumes: ["./deploy/compose/collector.yaml:/etc/collector.yaml:ro"]
    healthcheck:
      <<: *checked
      # The image holds no other program, so this shows only that the container runs and that its config is sound.
      test: [CMD, /otelcol, validate, --config=/etc/collector.yaml]
    networks: [telemetry]

  jaeger:
    <<: *confined
    image: jaegertracing/jaeger:2.21.0
    command: ["--set=receivers.otlp.protocols.grpc.endpoint=0.0.0.0:4317"]
    tmpfs: [/tmp]
    healthcheck:
      <<: *checked
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:13133/status"]
    ports: ["127.0.0.1:16686:16686"]
    networks: [viewer, telemetry]

# An agent's container joins `agents`, and so reaches the tools only through the gateway.
networks:
  agents: {}
  viewer: {}
  tools: { internal: true }
  store: { internal: true }
  telemetry: { internal: true }

volumes:
  state: {}
  database: {}
