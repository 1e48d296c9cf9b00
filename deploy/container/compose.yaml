# A server and its workers on one machine: docker compose -f deploy/container/compose.yaml up
name: hone

x-server: &server
  image: hone-server
  build: {context: ../.., dockerfile: deploy/container/Dockerfile, target: server}
  volumes: ["data:/data", "token:/token"]

x-worker: &worker
  restart: unless-stopped
  stop_grace_period: 1m
  environment: {HONE_SERVER: "server:7070"}
  volumes: ["token:/token:ro"]
  depends_on:
    server: {condition: service_healthy}
    token: {condition: service_completed_successfully}

services:
  server:
    <<: *server
    restart: unless-stopped
    ports: ["${HONE_LISTEN:-127.0.0.1:7070}:7070"]

  # Asks the server, through the socket in its volume, for the workers' token.
  token:
    <<: *server
    image: hone-token # Two builds of one tag would collide.
    network_mode: none
    depends_on:
      server: {condition: service_healthy}
    entrypoint: [sh, -c]
    command: ["test -s /token/worker || hone token create --role worker >/token/worker"]

  # Two workers of a processor would disturb each other's times.
  worker:
    <<: *worker
    image: hone-worker
    build: {context: ../.., dockerfile: deploy/container/Dockerfile, target: worker}
    command: [--token-file, /token/worker]

  cuda-worker:
    <<: *worker
    profiles: [cuda]
    image: hone-cuda-worker
    build: {context: ../.., dockerfile: deploy/container/Dockerfile, target: cuda-worker}
    command: [--token-file, /token/worker, --devices, "cuda:0"]
    gpus: all

volumes:
  data:
  token:
