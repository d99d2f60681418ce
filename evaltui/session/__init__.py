"""The parent process: starts workers, schedules suites under shared limits, and folds their events into one state."""
