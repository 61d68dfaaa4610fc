"""Taking in results, and comparing them with their baseline."""
