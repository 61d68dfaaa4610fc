"""Work that follows an upload: queued in the database with it, and done by any replica."""
