"""What is kept between runs, in SQLite under `.evaltui/`."""
