"""Where the GPU hours go: what each run is charged, the ledger of all runs, and the totals."""
