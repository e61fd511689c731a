# Merge into Tempo's configuration, then: failtrace serve --forward grpc://tempo:4317
# With multitenancy, add: --forward-header X-Scope-OrgID=TENANT
# To find the guilty spans in TraceQL: { span.failtrace.blamed = true }
distributor:
  # By default Tempo cuts values at 2,048 bytes, which loses most of a prompt, and so most of what
  # `failtrace attribute --from` could go by.
  max_attribute_bytes: 1048576
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:4317

overrides:
  defaults:
    global:
      max_bytes_per_trace: 50000000
