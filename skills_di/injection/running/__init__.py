"""Running a plan: its threads, its clean-up, and its time limit."""
