"""Reads the traces that OpenTelemetry, Jaeger, Langfuse and LangSmith export."""
