allow_writes: true
timezone: Europe/Berlin

servers:
  db:
    command: dbhub
    args: [--transport, stdio]
    env: { DSN: "${DATABASE_URL}" }
    local: false # its arguments name tables, not this machine's files
    external: false
    # The lock file describes the one tool that analysts need. It is served as written there, and no other.
    on_change: keep
    tools:
      execute_sql: { resources: { sql: { sql: postgres, schema: public } } }
  crm:
    external: false
    http:
      url: http://127.0.0.1:8430
      credential: { value: "${CRM_TOKEN}" }
      tools:
        get_customer:
          path: /customers/{id}
          description: Gives one customer's record, with the notes of earlier contacts.
          parameters:
            id: { type: integer, minimum: 1 }
    tools:
      get_customer: { record_result: true } # the journal keeps what the agent got, after masking
  release:
    external: false
    run:
      deploy:
        description: Puts one version of a service into production.
        command: sh
        args: [deploy.sh, "{service}", "{version}"]
        parameters:
          service: { type: string, enum: [shop, search], required: true }
          version: { type: string, pattern: '^[0-9]+\.[0-9]+\.[0-9]+$', examples: [1.4.0], required: true }
    tools:
      deploy: { effect: write }

agents:
  analyst-assistant: { key: "${ANALYST_KEY}", groups: [analysts] }
  support-assistant: { key: "${SUPPORT_KEY}", groups: [support] }
  billing-assistant: { key: "${BILLING_KEY}", groups: [billing] }
  release-bot: { key: "${RELEASE_KEY}", groups: [releasers] }
