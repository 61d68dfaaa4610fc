"""Both sides of a comparison alive at once, taking turns, so that they meet the same machine."""
