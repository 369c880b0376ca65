# A whole cluster on one machine. docs/cluster.md shows how to start it and submit to it.
name: randori

x-node: &node
  image: randori:cpu
  init: true
  shm_size: 1gb
  restart: unless-stopped
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN_PATH: /run/secrets/ray_token

services:
  head:
    <<: *node
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu, args: [TORCH_CPU_INDEX]}
    command: >-
      ray start --head --block --num-cpus=0 --dashboard-host=0.0.0.0 --metrics-export-port=8080
      --object-store-memory=500000000
    ports: ["127.0.0.1:8265:8265"]
    secrets: [ray_token, redis_password]
    volumes: [runs:/data]
    healthcheck:
      test: [CMD, ray, health-check]
      interval: 10s
      start_period: 30s

  worker:
    <<: *node
    pull_policy: never
    command: >-
      ray start --address=head:6379 --block --num-cpus=${WORKER_CPUS:-2}
      --metrics-export-port=8080 --object-store-memory=500000000
    secrets: [ray_token]
    deploy: {replicas: 2}
    depends_on:
      head: {condition: service_healthy}

  redis:
    image: redis:7.4-alpine
    user: redis
    restart: unless-stopped
    secrets: [redis_password]
    command:  # On standard input, the password is in no process list.
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass $$(cat /run/secrets/redis_password)
        save ""
        END

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [ray_token]
    volumes: [./prometheus.yml:/etc/prometheus/prometheus.yml:ro, metrics:/prometheus]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:  # Anyone who can reach the port may look, and nobody may log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/randori.json
    volumes: [./grafana:/etc/grafana/provisioning:ro]

secrets:
  ray_token: {environment: RAY_AUTH_TOKEN}
  redis_password: {environment: RANDORI_REDIS_PASSWORD}

volumes:
  runs:
  metrics:
