# Seals the test's cluster off, so that not even the name of a stopped container is asked outside, and marks it as the test's.
x-sealed: &sealed
  dns: [0.0.0.0]
  labels: {owner: "${COMPOSE_PROJECT_NAME}"}

services:
  coordinator-1: *sealed
  coordinator-2: *sealed
  coordinator-3: *sealed
  non-voting: *sealed
  ingest-1: *sealed
  ingest-2: *sealed
  ingest-3: *sealed
  worker: *sealed
  init: *sealed

networks:
  default:
    internal: true
    labels: {owner: "${COMPOSE_PROJECT_NAME}"}
