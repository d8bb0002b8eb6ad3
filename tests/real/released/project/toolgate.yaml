# Every length of time is a hundred years, so that nothing in the stores runs out.
listen: 127.0.0.1:0
admin: { listen: 127.0.0.1:0, token: a-dummy-admin-token-for-replicas }
state: ../state
allow_writes: true
idle: 36500d
runs: { keep: 36500d, outcome_wait: 36500d }
approvals: { wait: 0s, expire: 36500d }

servers:
  harness: { builtin: true }
  files:
    url: "${SHOP_URL}"
    resources: { path: Path }
    tools:
      write: { carries_labels: true }
  shop:
    url: "${SHOP_URL}"
    tools:
      browse: { labels: [untrusted] }
      find:
        rate: 1/36500d
        remember: { orders: { argument: order } }
      pay:
        idempotency: { keep: 36500d }
        precheck: { call: read, arguments: { order: order }, values: { order: { result: order, type: string } } }

agents:
  bot: { key: key-of-bot, names_runs: true }
  spender: { key: key-of-spender, budget: { calls: 2 } }
  repeater: { key: key-of-repeater, budget: { repeats: 0 } }
  hasty: { key: key-of-hasty, rate: 2/36500d }
  starter: { key: key-of-starter, names_runs: true, new_runs: 1/36500d }
  assistant: { key: key-of-assistant, user: ann }
  newcomer: { key: key-of-newcomer, warm_up: { reads: 2 } }
  halted: { key: key-of-halted }
  coder: { key: key-of-coder, names_runs: true }

users:
  ann: { rate: 1/36500d }
