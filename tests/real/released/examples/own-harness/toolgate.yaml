# A harness that runs its own tools, and asks the gateway before each call.
allow_writes: true
servers:
  shop:
    declare:
      find_order:
        description: Finds a customer's last order.
        schema:
          type: object
          required: [customer]
          properties: { customer: { type: string } }
      refund:
        description: Pays an order back.
        schema:
          type: object
          required: [order]
          properties: { order: { type: string } }
    external: false
    tools:
      find_order:
        effect: read
        remember: { orders: { result: $.order } }
      refund: { effect: irreversible }
agents:
  support:
    key: "${TOOLGATE_KEY}"
    budget: { writes: 3 }
