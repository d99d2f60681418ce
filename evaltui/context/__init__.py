"""Which call the current thread or task works for, and how calls are run, followed and interrupted."""
