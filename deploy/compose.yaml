# A cluster on one Docker host, with TLS. docs/deploy.md says how to make the image and the credentials.

x-container: &container
  image: ${GRIDTIDE_IMAGE:-gridtide:0.1.0}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *container
  restart: unless-stopped
  # Longer than the 20 s that a node may take to hand over its work.
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, gridtide, health]
    interval: 5s
    timeout: 3s
    retries: 3
    start_period: 1m

x-environment: &environment
  GRIDTIDE_LISTEN: 0.0.0.0:7420
  GRIDTIDE_HTTP: 0.0.0.0:8175
  GRIDTIDE_JOIN: &coordinators coordinator-1:7420,coordinator-2:7420,coordinator-3:7420
  GRIDTIDE_SERVER: *coordinators
  GRIDTIDE_CREDENTIALS: /credentials
  # Those with no value are passed on if they are set.
  GRIDTIDE_LOG:
  GRIDTIDE_LOG_FORMAT:

x-coordinator: &coordinator
  <<: *node
  command: [coordinator]
  environment:
    <<: *environment
    GRIDTIDE_BROKER:
    GRIDTIDE_ALLOW_DESTINATION:
    GRIDTIDE_ALLOW_ORIGIN:
    GRIDTIDE_PUBLIC_URL:
    GRIDTIDE_MAX_QUERIES:
    GRIDTIDE_MAX_QUERIES_MEMORY:

x-ingest: &ingest
  <<: *node
  command: [ingest]
  environment: *environment

# The whole folder, so that nodes see tokens.json when it is replaced. The authority's key stays outside.
x-credentials: &credentials
  type: bind
  source: ${GRIDTIDE_NODE_FOLDER:-./credentials/nodes/node}
  target: /credentials
  read_only: true

services:
  # A node advertises its host name.
  coordinator-1:
    <<: *coordinator
    hostname: coordinator-1
    volumes: ["coordinator-1:/data", *credentials]
    ports: ["${GRIDTIDE_BIND:-127.0.0.1}:7420:7420", "${GRIDTIDE_BIND:-127.0.0.1}:8175:8175"]
  coordinator-2:
    <<: *coordinator
    hostname: coordinator-2
    volumes: ["coordinator-2:/data", *credentials]
    ports: ["${GRIDTIDE_BIND:-127.0.0.1}:7421:7420", "${GRIDTIDE_BIND:-127.0.0.1}:8176:8175"]
  coordinator-3:
    <<: *coordinator
    hostname: coordinator-3
    volumes: ["coordinator-3:/data", *credentials]
    ports: ["${GRIDTIDE_BIND:-127.0.0.1}:7422:7420", "${GRIDTIDE_BIND:-127.0.0.1}:8177:8175"]

  # More coordinators to merge results and run connectors: `up -d --scale non-voting=N`.
  non-voting:
    <<: *coordinator
    command: [coordinator, --non-voting]
    volumes: [/data, *credentials]
    deploy:
      replicas: 0

  ingest-1:
    <<: *ingest
    hostname: ingest-1
    volumes: ["ingest-1:/data", *credentials]
  ingest-2:
    <<: *ingest
    hostname: ingest-2
    volumes: ["ingest-2:/data", *credentials]
  ingest-3:
    <<: *ingest
    hostname: ingest-3
    volumes: ["ingest-3:/data", *credentials]

  worker:
    <<: *node
    command: [worker]
    environment: *environment
    volumes: [/data, *credentials]
    deploy:
      replicas: 2
    # Workers could start first, but `up --wait` takes a finished container for a failure unless something waits for it.
    depends_on:
      init:
        condition: service_completed_successfully

  init:
    <<: *container
    command: [init, --retry-for, 10m]
    environment: *environment
    volumes: [*credentials]
    depends_on: [coordinator-1, coordinator-2, coordinator-3]

  rabbitmq:
    profiles: [rabbitmq]
    image: ${RABBITMQ_IMAGE:-rabbitmq:4}
    # RabbitMQ keeps its data under its host name.
    hostname: rabbitmq
    # As root, an early health check would make an Erlang cookie that the server cannot read.
    user: rabbitmq
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: gridtide
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-gridtide}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    # It has no TLS, so GRIDTIDE_BIND does not apply.
    ports: ["127.0.0.1:5672:5672"]
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, -q, check_port_connectivity]
      interval: 15s
      timeout: 10s
      start_period: 1m

volumes:
  coordinator-1:
  coordinator-2:
  coordinator-3:
  ingest-1:
  ingest-2:
  ingest-3:
  rabbitmq:
