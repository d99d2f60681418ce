"""A run as terminal text, JSON, JUnit XML, Markdown and CI annotations."""
