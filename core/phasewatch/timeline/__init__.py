"""From events in time to the figures of a run. Nothing here knows a file format."""
