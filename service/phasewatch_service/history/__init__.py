"""The order of commits, and each case's figures along it. All of it derives from results."""
