"""Runs a program again against its stored trace: to reproduce a run, prove a blame, or plant faults."""
