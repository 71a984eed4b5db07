"""What a launch must satisfy, and what a backend is told about it."""
