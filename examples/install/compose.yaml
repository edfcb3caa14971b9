# PostgreSQL, a controller and a gateway on one machine, for replicas on hosts that join with `ebb agent`.
#   export EBB_TOKEN=$(openssl rand -hex 24) POSTGRES_PASSWORD=$(openssl rand -hex 24) EBB_HOST=THIS-MACHINE
#   export EBB_GATEWAY_TOKEN=$(openssl rand -hex 24)
#   docker compose up --detach
# The API is on port 8470, and the gateway on 8480. Both are published on loopback only, for a proxy with TLS.
name: ebb

x-ebb: &ebb
  image: ebb
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 45s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ebb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ebb]
      interval: 2s
      retries: 30

  controller:
    <<: *ebb
    pull_policy: build # or Compose would first look for an image named ebb on Docker Hub
    build: {context: ../.., dockerfile: examples/install/Dockerfile}
    command:
      - serve
      - --data-dir=/data
      - --listen=:8470
      - --behind-tls-proxy
      - --agent-listen=:8471
      - --advertise-url=https://${EBB_HOST:?give the name or address at which hosts reach this machine}:8471
    environment:
      EBB_DATABASE_URL: postgres://ebb@postgres/ebb?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD}
      EBB_ADMIN_TOKEN: ${EBB_TOKEN:?choose the admin token}
      EBB_GATEWAY_TOKEN: ${EBB_GATEWAY_TOKEN:?choose a token for the gateway}
    ports: ["127.0.0.1:8470:8470", "8471:8471"] # agents bring their own TLS
    volumes: ["controller:/data"]
    depends_on:
      postgres: {condition: service_healthy}

  gateway:
    <<: *ebb
    pull_policy: never # the controller's build makes it
    command: [gateway, "--listen=:8470", --behind-tls-proxy, "--controller=http://controller:8470"]
    environment:
      EBB_TOKEN: ${EBB_GATEWAY_TOKEN}
    ports: ["127.0.0.1:8480:8470"]
    depends_on: [controller]

volumes:
  database:
  controller:
