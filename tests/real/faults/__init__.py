"""Load and seeded faults against real gateways, judged by what the servers saw. docs/development/faults.md is the manual."""
