"""Running a case under nsys."""
