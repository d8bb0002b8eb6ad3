"""Load and seeded faults against real gateways, judged by what the servers saw. See docs/development/faults.md."""
