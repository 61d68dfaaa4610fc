"""What runs on the GPU machine: cases, nsys, git, uploads and the `phasewatch` command."""
