"""From a command line to finished runs: composition, the plan, one run, scheduling, launchers."""
