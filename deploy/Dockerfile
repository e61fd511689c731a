# From the project's root: docker build -f deploy/Dockerfile -t failtrace .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
COPY instrumentation instrumentation
COPY collector collector
COPY attributor attributor
ARG EXTRAS=postgres
RUN python -m venv /opt/failtrace \
    && /opt/failtrace/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home failtrace \
    && install -d -o failtrace -g failtrace -m 700 /data
COPY --from=build /opt/failtrace /opt/failtrace
# These addresses need FAILTRACE_TOKEN and FAILTRACE_INGEST_TOKEN, or else FAILTRACE_NO_AUTH=true.
ENV PATH=/opt/failtrace/bin:$PATH \
    FAILTRACE_DB=/data/failtrace.duckdb \
    FAILTRACE_HTTP=0.0.0.0:4318 \
    FAILTRACE_GRPC=0.0.0.0:4317
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 4317 4318
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:4318/healthz', timeout=4)"]
ENTRYPOINT ["failtrace"]
CMD ["serve"]
