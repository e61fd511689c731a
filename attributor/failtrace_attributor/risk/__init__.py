"""Notices silent failures: learns from outcomes alone which runs of unknown outcome probably failed."""
