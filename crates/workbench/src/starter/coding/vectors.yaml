# Run these with `toolgate test`. Nothing is executed. Add a case for each rule that you add.

workspace: /srv/app
home: /home/dev
cases:
  - name: anything goes in the workspace and /tmp
    allow_writes: true
    steps:
      - { call: harness/write, arguments: { paths: [/srv/app/src/main.rs] }, expect: allow, policies: [workspace] }
      - { call: harness/write, arguments: { paths: [/tmp/notes.txt] }, expect: allow, policies: [tmp] }
      - { call: harness/shell, arguments: { command: "make test && git commit -am done" }, expect: allow }
      - { call: harness/write, arguments: { paths: [/srv/other/main.rs] }, expect: deny, code: no_permit }
      - { call: harness/read, arguments: { paths: [/srv/other/main.rs] }, expect: deny }

  - name: the system and toolchains can only be read
    allow_writes: true
    steps:
      - { call: harness/read, arguments: { paths: [/usr/include/stdio.h] }, expect: allow, policies: [system] }
      - { call: harness/write, arguments: { paths: [/usr/bin/git] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/home/dev/.cargo/bin/cargo] }, expect: allow }
      - { call: harness/write, arguments: { paths: [/home/dev/.cargo/bin/cargo] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/home/dev/.cargo/credentials.toml] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/etc/shadow] }, expect: deny, policies: [credentials] }

  - name: a home folder under /tmp is closed too
    workspace: /tmp/dev/app
    home: /tmp/dev
    steps:
      - { call: harness/read, arguments: { paths: [/tmp/dev/notes.txt] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/tmp/dev/.ssh/config] }, expect: deny, policies: [credentials] }
      - { call: harness/read, arguments: { paths: [/tmp/dev/app/README.md] }, expect: allow }

  - name: a home folder among the system's is closed too
    home: /opt/dev
    steps:
      - { call: harness/read, arguments: { paths: [/opt/dev/notes.txt] }, expect: deny }

  - name: env files and keys are closed, but not what toolchains need
    allow_writes: true
    steps:
      - { call: harness/read, arguments: { paths: [/srv/app/.env] }, expect: deny, policies: [env-files-and-keys] }
      - { call: harness/write, arguments: { paths: [/srv/app/.env] }, expect: deny }
      - { call: harness/delete, arguments: { paths: [/srv/app/.env] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/srv/app/api/.env.local] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/srv/app/.envrc] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/srv/app/certs/server.key] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/srv/app/deploy/id_ed25519] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/srv/app/.env.example] }, expect: allow }
      - { call: harness/read, arguments: { paths: [/srv/app/.env/bin/activate] }, expect: allow }
      - { call: harness/read, arguments: { paths: [/srv/app/node_modules/tls/test/key.pem] }, expect: allow }
      - { call: harness/read, arguments: { paths: [/srv/app/.venv/lib/site-packages/grpc/roots.pem] }, expect: allow }

  - name: the proxy allows reads from known hosts, and asks a person about the rest
    confined: true
    allow_writes: true
    steps:
      - { call: "net:read", arguments: { host: mirror.example.com, registry: true }, expect: allow }
      - { call: "net:read", arguments: { host: model.example.com, provider: true }, expect: allow }
      - { call: "net:read", arguments: { host: api.github.com }, expect: allow }
      - { call: "net:read", arguments: { host: example.com }, expect: hold }
      - { call: "net:write", arguments: { host: mirror.example.com, registry: true }, expect: hold }
      - { call: "net:tunnel", arguments: { host: github.com, port: 22 }, expect: hold }
      - { call: "net:write", arguments: { host: github.com, refs: [refs/heads/main] }, expect: hold }
      - { call: "net:write", arguments: { host: github.com, refs: [refs/heads/main] }, approved: true, expect: allow }

  - name: in the sandbox, the hook leaves the network and unknown paths to the proxy and the kernel
    confined: true
    allow_writes: true
    steps:
      - { call: harness/shell, arguments: { command: git push origin main }, expect: allow }
      - { call: harness/shell, arguments: { command: cat $FILE }, expect: allow }
      - { call: harness/fetch, arguments: { urls: ["https://example.com/"] }, expect: allow }
      - { call: harness/fetch, arguments: { urls: ["https://example.com/"], by_provider: true }, expect: hold }
      - { call: harness/shell, arguments: { command: cat .env }, expect: deny }
      - { call: harness/shell, arguments: { command: cat ~/.ssh/id_ed25519 }, expect: deny }

  - name: with hooks alone, the hook asks a person about them
    allow_writes: true
    steps:
      - { call: harness/shell, arguments: { command: git pull origin main }, expect: allow }
      - { call: harness/shell, arguments: { command: git push origin main }, expect: hold }
      - { call: harness/shell, arguments: { command: git push origin main }, approved: true, expect: allow }
      - { call: harness/shell, arguments: { command: npm publish }, expect: hold }
      - { call: harness/shell, arguments: { command: "curl https://example.com/" }, expect: hold }
      - { call: harness/shell, arguments: { command: "curl http://localhost:3000/" }, expect: allow }
      - { call: harness/shell, arguments: { command: cat $FILE }, expect: hold }
      - { call: harness/shell, arguments: { command: "python3 -c 'print(1)'" }, expect: allow }
      - { call: "harness:other", arguments: { name: Artifact }, expect: hold }
      - { call: harness/shell, arguments: { command: toolgate approvals approve }, approved: true, expect: deny }

  - name: with hooks alone, the harness has its working files and the sources of packages
    allow_writes: true
    steps:
      - { call: harness/write, arguments: { paths: [/home/dev/.claude/projects/app/memory/MEMORY.md] }, expect: allow }
      - { call: harness/read, arguments: { paths: [/home/dev/.claude/projects/other/session.jsonl] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/home/dev/.cargo/registry/src/url/lib.rs] }, expect: allow }
      - { call: harness/write, arguments: { paths: [/home/dev/.cargo/registry/src/url/lib.rs] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/home/dev/notes/memory.md] }, expect: deny }

  - name: the sandbox does not get the user's own
    confined: true
    steps:
      - { call: harness/read, arguments: { paths: [/home/dev/.claude/plans/a.md] }, expect: deny }
      - { call: harness/read, arguments: { paths: [/home/dev/.cargo/registry/src/url/lib.rs] }, expect: deny }
