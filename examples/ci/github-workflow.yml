# Copy to .github/workflows/. Blame for each failed test appears in the job's summary.
name: agent tests
on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    env:
      FAILTRACE_DB: failtrace.duckdb
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      # It lists pytest, and failtrace by its git URL: failtrace-otel @ git+https://...
      - run: pip install -r requirements.txt
      - run: pytest --failtrace --junitxml=junit.xml
      # The database holds the prompts and replies. Download it, then: failtrace serve --db failtrace.duckdb
      - uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: failtrace
          path: |
            failtrace.duckdb
            junit.xml
