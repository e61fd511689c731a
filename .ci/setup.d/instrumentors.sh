#!/usr/bin/env bash
# An environment with the other instrumentors, for benchmarks/overhead.py and the test of double tracing.
set -euo pipefail
environment="${TEST_TOOLS:-.ci/tools}/instrumentors"
uv venv --quiet --allow-existing --python "$(command -v python)" "$environment"
uv pip install --quiet --python "$environment" --editable . \
    langchain==1.7.1 langchain-core==1.9.6 langgraph==1.3.6 langchain-openai==1.8.11 opentelemetry-sdk==1.46.1 \
    openinference-instrumentation-openai==0.1.81 \
    openinference-instrumentation-langchain==0.1.90 opentelemetry-instrumentation-langchain==0.62.4
