# The tools that harnesses have built in, under names that fit all of them.
# `extra` is the rest of the harness's own input, as JSON text.
declare:
  read:
    description: Reads or searches files. A folder stands for all that is in it.
    schema: &on_paths
      type: object
      required: [paths]
      properties:
        paths: { type: array, items: { type: string } }
        cwd: { type: string }
        platform: &platform { type: string, enum: [linux, macos] }
        filter: &filter
          type: object
          additionalProperties: false
          properties:
            globs: &texts { type: array, items: { type: string } }
            base: { type: string }
            ignore_case: { type: boolean }
            types: *texts
            include: *texts
            exclude: *texts
            exclude_folders: *texts
            skip_hidden: { type: boolean }
            ignore_files: { type: boolean }
            follow_links: { type: boolean }
            max_depth: { type: integer, minimum: 0 }
        pattern: { type: string }
        extra: { type: string }
        recursive: { type: boolean }
        dynamic: { type: boolean, default: false }
        inline_code: { type: boolean, default: false }
  list:
    description: Lists names and sizes, without reading contents.
    schema: *on_paths
  write:
    description: Creates or changes files. An edit also reads, and a patch may also delete.
    schema:
      type: object
      required: [paths]
      properties:
        paths: { type: array, items: { type: string } }
        reads: { type: array, items: { type: string } }
        deletes: { type: array, items: { type: string } }
        content: { type: string }
        edit: { type: string }
        extra: { type: string }
        recursive: { type: boolean }
        cwd: { type: string }
        platform: *platform
        filter: *filter
        dynamic: { type: boolean, default: false }
        inline_code: { type: boolean, default: false }
  delete:
    description: Deletes files.
    schema: *on_paths
  shell:
    description: Runs a command line. The gateway derives every argument but `command`, `cwd`, `home`, `platform`, `unsandboxed` and `extra`.
    schema:
      type: object
      required: [command]
      properties:
        command: { type: string }
        cwd: { type: string }
        home: { type: string }
        platform: *platform
        unsandboxed: { type: boolean }
        extra: { type: string }
        program: { type: string, default: "?" }
        subcommand: { type: string, default: "" }
        args: { type: array, items: { type: string }, default: [] }
        options: { type: array, items: { type: string }, default: [] }
        line: { type: string, default: "" }
        dynamic: { type: boolean, default: false }
        writes: { type: boolean }
        network_write: { type: boolean, default: false }
  fetch:
    description: Fetches URLs.
    schema:
      type: object
      required: [urls]
      properties:
        urls: { type: array, items: { type: string } }
        prompt: { type: string }
        by_provider: { type: boolean, default: false }
        extra: { type: string }
        dynamic: { type: boolean, default: false }
  web_search:
    description: Asks a search engine.
    schema: { type: object, required: [query], properties: { query: { type: string }, extra: { type: string } } }
  delegate:
    description: Starts or instructs a sub-agent, whose own calls are judged too.
    schema: &named
      type: object
      required: [name]
      properties: { name: { type: string }, input: { type: string } }
  internal:
    description: Touches only the harness's own state, such as its plan or a question to the user.
    schema: *named
tools:
  read: { effect: read, external: false, resources: &paths { paths: { type: Path, relative_to: cwd } } }
  list: { effect: read, external: false, resources: { paths: { type: Path, relative_to: cwd, recursive: false } } }
  write: { effect: write, external: false, resources: *paths }
  delete: { effect: irreversible, external: false, resources: *paths }
  shell: { effect: read, write_if: [writes], external: true, resources: { program: Program } }
  fetch: { effect: read, external: true, labels: [untrusted], resources: { urls: { type: Host, optional: true } } }
  web_search: { effect: read, external: true, labels: [untrusted] }
  delegate: { effect: read, external: false }
  internal: { effect: read, external: false }
