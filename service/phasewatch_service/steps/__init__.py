"""Lasting changes on the baseline branch, and what maintainers have made of them."""
