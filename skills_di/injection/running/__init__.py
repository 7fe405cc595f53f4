"""Running a plan: its threads, its share of them, its clean-up, and its time limit."""
