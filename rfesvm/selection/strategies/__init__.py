"""One module per strategy. The module name is the value of `strategy`; it defines `STRATEGY`."""
