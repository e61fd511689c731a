"""How often the blame is right alone, after `train` on injected faults, and after `--verify`."""
