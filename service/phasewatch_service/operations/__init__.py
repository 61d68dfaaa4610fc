"""For those who run the service: probes, metrics, logs and backups."""
