format: 1
description: BuildGrid, PostgreSQL and BuildBox, which //tools:cluster starts
vendor: cpu

# BuildBox is in no stable suite yet.
apt:
  suites: [forky]
debs: [buildbox]
conda: [postgresql]
wheels:
  - buildgrid==0.8.16  # The last release for Python 3.12.
  - psycopg2-binary

audit:
  waivers:
    - check: names
      package: buildgrid
      match: alembic.context.config
      reason: alembic sets it while a migration runs.
