mode: enforce # `log-only` records each decision and refuses nothing
allow_writes: false # `toolgate run --allow-writes` switches them on for one session. For hooks alone, set this to true

servers:
  harness: { builtin: true } # the agent's own shell, file and web tools

# With no `agents`, every caller is Agent::"local", needs no key, and can connect only from this machine.
other_agents: { names_runs: true } # each session of a harness is its own run

approvals:
  wait: 3m # how long a held call waits for a person
  max_per_run: 100 # a package install makes many requests at once
