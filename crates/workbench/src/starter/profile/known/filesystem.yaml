name: filesystem
commands: [server-filesystem]
root: argument
server:
  external: false
  resources: { path: Path }
groups:
  - tools: [read_file, read_text_file]
    settings: { effect: read, labels: [sensitive], types: { head: integer, tail: integer } }
  - tools: [read_media_file, directory_tree, search_files]
    settings: { effect: read, labels: [sensitive] }
  - tools: [read_multiple_files]
    settings: { effect: read, labels: [sensitive], resources: { paths: Path } }
  - tools: [list_allowed_directories]
    settings: { effect: read }
  - note: These do not reach into the folders below.
    tools: [list_directory, list_directory_with_sizes, get_file_info]
    settings: { effect: read, resources: { path: { type: Path, recursive: false } } }
  - tools: [create_directory]
    settings: { effect: write, resources: { path: { type: Path, recursive: false } } }
  - note: These replace what was there. With `irreversible`, each would wait for a person.
    tools: [write_file, edit_file]
    settings: { effect: write }
  - tools: [move_file]
    settings: { effect: write, resources: { source: Path, destination: Path } }
