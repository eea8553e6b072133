# A team's services round one workspace, the folder above this one. See docs/team.md.
# Prefect, MLflow and Dask have no logins, so no port is published beyond this machine.
name: roadsentry

x-roadsentry: &roadsentry
  image: roadsentry
  pull_policy: never
  init: true
  restart: unless-stopped

x-s3: &s3
  AWS_ACCESS_KEY_ID: roadsentry
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in infra/.env}

x-s3-client: &s3-client
  <<: *s3
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333

x-servers: &servers
  MLFLOW_TRACKING_URI: http://mlflow:5000
  PREFECT_API_URL: http://prefect:4200/api

x-in-workspace: &in-workspace
  <<: *roadsentry
  user: ${OWNER:-1000:1000}
  volumes: ["..:/workspace"]

x-patience: &patience
  interval: 10s
  timeout: 10s
  start_period: 2m

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -s3 -ip=s3 -ip.bind=0.0.0.0 -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *s3
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]

  bucket:
    <<: *roadsentry
    restart: "no"
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "roadsentry" not in [bucket["Name"] for bucket in s3.list_buckets().get("Buckets", [])]:
            s3.create_bucket(Bucket="roadsentry")
    environment:
      <<: *s3-client
      AWS_RETRY_MODE: standard
      AWS_MAX_ATTEMPTS: "12"   # while the store starts
    depends_on: [s3]

  mlflow:
    <<: *roadsentry
    command: mlflow server --host 0.0.0.0 --port 5000 --workers 2
    working_dir: /tmp
    environment:
      <<: *s3-client
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_ARTIFACTS_DESTINATION: s3://roadsentry/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:5000,127.0.0.1:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  prefect:
    <<: *roadsentry
    command: prefect server start --host 0.0.0.0 --port 4200
    user: "0"   # a new volume belongs to root
    environment:
      PREFECT_HOME: /prefect
      PREFECT_UI_API_URL: /api
      PREFECT_UI_STATIC_DIRECTORY: /tmp/page
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
    volumes: ["prefect:/prefect"]
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  # Used once params.yaml has `compute.scheduler: tcp://dask:8786`.
  dask:
    <<: *roadsentry
    command: dask scheduler --host 0.0.0.0 --no-dashboard

  # Tasks write their results into the workspace, so a worker must have it. By default, Dask
  # would kill a worker of one thread for using more than one core's share of the memory.
  worker:
    <<: *in-workspace
    command: dask worker tcp://dask:8786 --nthreads 1 --memory-limit 0 --no-dashboard
    environment:
      <<: *servers
      PYTHONPATH: /workspace
    deploy: {replicas: 2}
    depends_on: [dask]

  retraining:
    <<: *in-workspace
    command: roadsentry up
    stop_grace_period: 90s
    environment:
      <<: [*servers, *s3-client]
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}

  service:
    <<: *in-workspace
    command: roadsentry serve ${MODEL:?set it in infra/.env} --host 0.0.0.0 --port 8000 --eve
    environment:
      <<: *servers
      ROADSENTRY_TOKEN: ${ROADSENTRY_TOKEN:?set it in infra/.env}
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      mlflow: {condition: service_healthy}

volumes:
  postgres:
  prefect:
  s3:
