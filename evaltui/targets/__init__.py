"""What a suite evaluates: functions, `Agent`, `HttpTarget`, and the recording of tools and steps."""
