#!/usr/bin/env bash
# The Phoenix and MLflow servers that tests/files pulls traces from, each in an environment of its own.
set -euo pipefail

install() {
    local environment="${TEST_TOOLS:-.ci/tools}/$1"
    shift
    uv venv --quiet --allow-existing --python "$(command -v python)" "$environment"
    uv pip install --quiet --python "$environment" "$@"
}

# Phoenix imports a class that later OpenTelemetry SDKs lack.
install phoenix arize-phoenix==20.26.1 arize-phoenix-client==3.5.0 opentelemetry-sdk==1.45.2
install mlflow mlflow==3.18.2
