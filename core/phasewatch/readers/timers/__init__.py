"""The reports of other timers, a module for each. docs/importing.md describes them."""
