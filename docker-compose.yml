# PostgreSQL and the service. Settings come from a file .env beside this one: docs/operations.md.
name: phasewatch

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: phasewatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password of your own in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it sets itself up, it answers on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=phasewatch]
      interval: 5s
      retries: 20

  service:
    build: .
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy
    env_file:
      - path: .env
        required: false
    environment:
      PHASEWATCH_DATABASE_URL: postgresql://phasewatch@database/phasewatch
      PGPASSWORD: ${POSTGRES_PASSWORD} # not in the address, where some characters need escapes
      PHASEWATCH_PUBLIC_URL: ${PHASEWATCH_PUBLIC_URL:-http://127.0.0.1:8000}
    ports:
      - 127.0.0.1:8000:8000 # plain HTTP, so only for a proxy on this machine
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

volumes:
  database:
