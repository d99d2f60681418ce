"""The dashboard. No other package imports Textual."""
