"""What the runner and the service both say to GitHub. Each brings its own HTTP client."""
