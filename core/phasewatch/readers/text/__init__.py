"""What all readers of text share: decoding, finding a table in a log, its cells and its numbers."""
