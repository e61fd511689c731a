"""One module per method; `failtrace.attributor.registry` lists them."""
