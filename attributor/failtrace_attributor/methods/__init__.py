"""One module per method; `failtrace_attributor.registry` lists them."""
