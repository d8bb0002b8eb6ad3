allow_writes: true
approvals: { wait: 0s } # the briefing runs unattended, so a held call is answered at once

servers:
  siem:
    command: python3
    args: [soc_servers.py, siem]
    resources: { queue: Queue }
    labels: [untrusted] # whoever sets off an alert chooses some of its text
    tools:
      get_raw_events: { labels: [sensitive, untrusted] }
  intel:
    command: python3
    args: [soc_servers.py, intel]
    labels: [untrusted]
  mail:
    command: python3
    args: [soc_servers.py, mail]
    resources: { to: Host }
  files:
    command: mcp-server-filesystem
    args: [/srv/soc]
    root: /srv/soc
    # The lock file describes the three tools that this job needs. They are served as written there, and no others.
    on_change: keep
    external: false
    resources: { path: Path }
    tools:
      "{read_text_file,list_directory}": { effect: read }
      write_file: { effect: write }

agents:
  soc-briefing:
    key: "${SOC_KEY}"
    groups: [soc]
    names_runs: true
    # Sub-agents draw on this too. Once it is spent, the draft can still be saved.
    budget: { calls: 20, duration: 15m, except: { files/write_file: 1 } }
