#!/usr/bin/env bash
# The real frameworks and instrumentors whose traces tests/assembly reads. They need three environments,
# because they disagree on the versions of openai and of OpenTelemetry's GenAI helpers.
set -euo pipefail

install() {
    local environment="${TEST_TOOLS:-.ci/tools}/$1"
    shift
    uv venv --quiet --allow-existing --python "$(command -v python)" "$environment"
    uv pip install --quiet --python "$environment" "$@"
}

install stacks openai==3.76.1 opentelemetry-{sdk,exporter-otlp-proto-http}==1.46.1 \
    langchain==1.7.1 langchain-core==1.9.6 langchain-openai==1.8.11 langgraph==1.3.6 \
    openinference-instrumentation-langchain==0.1.90 opentelemetry-instrumentation-langchain==0.62.4 \
    opentelemetry-instrumentation-genai-langchain==1.3b0 \
    autogen-agentchat==0.7.5 'autogen-ext[openai]==0.7.5' \
    openinference-instrumentation-autogen-agentchat==0.1.22 openinference-instrumentation-openai==0.1.81 \
    openai-agents==0.28.0 openinference-instrumentation-openai-agents==2.6.0 \
    smolagents==1.26.0 openinference-instrumentation-smolagents==0.1.43 \
    ag2==1.2.1 pydantic-ai-slim==2.82.0 fastmcp==4.2.10 langfuse==5.3.0 langsmith==0.18.3

install stacks-older openai==2.54.0 opentelemetry-{sdk,exporter-otlp-proto-common}==1.45.2 autogen==0.14.1 strands-agents==1.70.0 \
    opentelemetry-instrumentation-openai-v2==2.4b0 opentelemetry-util-genai==0.4b0

install stacks-platforms openai==2.54.0 opentelemetry-{sdk,exporter-otlp-proto-common}==1.45.2 \
    google-adk==2.17.1 litellm==1.114.2 crewai==1.15.44 opentelemetry-instrumentation-crewai==0.62.4 \
    openinference-instrumentation-crewai==1.1.21 openinference-instrumentation-openai==0.1.81

npm install --silent --no-audit --no-fund --prefix "${TEST_TOOLS:-.ci/tools}/vercel" \
    ai@7.1.5 @ai-sdk/otel@1.0.185 @ai-sdk/openai-compatible@2.0.92 zod@4.6.7 \
    @opentelemetry/api@1.9.1 @opentelemetry/sdk-trace-node@2.12.2 @opentelemetry/otlp-transformer@0.223.3
