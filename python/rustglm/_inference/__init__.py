"""Standard errors, tests and tables of unpenalised fits."""
