# The service. docs/operations.md says how to run it.
FROM python:3.12-slim

WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY core core
COPY runner runner
COPY dashboards dashboards
COPY migrations migrations
COPY service service
RUN pip install --no-cache-dir '.[service]'

# With no PHASEWATCH_DATABASE_URL, the database is a file in this folder.
RUN useradd --uid 10001 --create-home phasewatch
USER 10001
WORKDIR /home/phasewatch

EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=5m \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz', timeout=5)"]
CMD ["phasewatch-server", "serve", "--host", "0.0.0.0", "--port", "8000"]
