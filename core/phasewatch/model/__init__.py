"""What a result is. Readers produce it; comparison, reports and the service consume it."""
