# An OpenTelemetry Collector in front of failtrace.
# Take the back end's exporter out of this pipeline, and name it in `failtrace serve --forward` instead:
# a back end that gets a span from both shows it twice, or keeps the copy without the blame.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

processors:
  batch:
    timeout: 1s # Together with the SDK's own delay, keep it below --settle.
    send_batch_size: 512
    send_batch_max_size: 512

exporters:
  otlp_http/failtrace:
    endpoint: http://failtrace:4318
    headers:
      authorization: Bearer ${env:FAILTRACE_INGEST_TOKEN}
    retry_on_failure:
      max_elapsed_time: 0s # For ever.

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlp_http/failtrace]
    # Some instrumentors send prompts and replies as log records.
    logs:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlp_http/failtrace]
