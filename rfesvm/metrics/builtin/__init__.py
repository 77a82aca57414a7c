"""One module per metric. The module name is the value of `scoring`; it defines `METRIC`."""
