# MLflow, with PostgreSQL for its records and SeaweedFS for its artifacts:
#   docker compose --file infra/compose.yaml up --detach
# MLflow has no login, so it listens on 127.0.0.1 unless LISTEN names an address on a private
# network. Then ALLOWED_HOSTS must list the names under which clients reach it, and
# ALLOWED_ORIGINS the addresses at which browsers open its pages, such as http://mlflow.example:5000.
x-s3: &s3
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, --username=mlflow], interval: 5s, retries: 20}

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -s3 -volume.max=0
    environment: *s3
    volumes: [s3:/data]
    ports: ["${LISTEN:-127.0.0.1}:8333:8333"]

  bucket:
    image: chrislusf/seaweedfs:4.18
    restart: on-failure
    depends_on: [s3]
    entrypoint: [sh, -c, "echo s3.bucket.create -name dvcray | weed shell -master=s3:9333"]

  mlflow:
    image: dvcray:0.3.0.dev0
    build: {context: .., dockerfile: infra/Dockerfile}
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    command: >-
      mlflow server --host 0.0.0.0 --port 5000
      --backend-store-uri postgresql+psycopg2://mlflow@postgres/mlflow
      --artifacts-destination s3://dvcray/mlflow
      --allowed-hosts ${ALLOWED_HOSTS:-localhost:5000,127.0.0.1:5000}
      --cors-allowed-origins ${ALLOWED_ORIGINS:-http://localhost:5000}
    environment:
      <<: *s3
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_DEFAULT_REGION: us-east-1
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
    ports: ["${LISTEN:-127.0.0.1}:5000:5000"]

volumes:
  postgres:
  s3:
