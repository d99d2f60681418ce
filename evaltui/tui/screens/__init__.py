"""The screens, which arrange panels and bind keys to actions."""
