name: Playwright
commands: ["@playwright/mcp"]
root: cwd
server:
  external: true
  labels: [untrusted]
  resources:
    filename: { type: Path, optional: true }
# A bare name goes to the server as it is, and is judged as a file directly under `/`.
resources_without_root:
  filename: { type: Path, optional: true, pattern: '(?:\./)?(/.+|[^/]+)', template: "/{value}" }
groups:
  - note: Marked read-only by the server, but with `filename` they write a file.
    tools: [browser_snapshot, browser_take_screenshot, browser_find, browser_console_messages]
    settings: { effect: read, external: false, write_if: [filename] }
  - note: Requests also show cookies and tokens.
    tools: [browser_network_requests, browser_network_request]
    settings: { effect: read, external: false, write_if: [filename], labels: [sensitive, untrusted] }
  - note: Opening a page counts as reading it. Its links and scripts can lead to other hosts. `about:blank` is Host::"blank".
    tools: [browser_navigate]
    settings: { effect: read, resources: { url: { type: Host, pattern: &page "about:(blank)|.*" } } }
  - note: These send nothing that the model chose.
    tools: [browser_navigate_back, browser_wait_for, browser_resize, browser_emulate_media]
    settings: { effect: read, external: false }
  - tools: [browser_tabs]
    settings: { effect: write, resources: { url: { type: Host, optional: true, pattern: *page } } }
  - note: These do whatever the page makes of them.
    tools: [browser_click, browser_drag, browser_hover, browser_type, browser_press_key, browser_fill_form,
            browser_select_option, browser_handle_dialog, browser_close]
    settings: { effect: write }
  - note: These hand local files to the page.
    tools: [browser_file_upload, browser_drop]
    settings: { effect: irreversible, labels: [sensitive, untrusted], resources: { paths: { type: Path, optional: true } } }
  - note: These run the model's own code, which no binding can hold.
    tools: [browser_evaluate, browser_run_code_unsafe]
    settings: { effect: irreversible, labels: [sensitive, untrusted] }
