name: Chrome DevTools
commands: [chrome-devtools-mcp]
root: cwd
server:
  external: true
  labels: [untrusted]
  resources:
    filePath: &file { type: Path, optional: true }
groups:
  - note: Looking at an open page sends nothing that the model chose.
    tools: [list_pages, select_page, wait_for, get_css_styles, list_console_messages, get_console_message,
            performance_analyze_insight, resize_page]
    settings: { effect: read, external: false }
  - note: With a path, these write a file.
    tools: [take_snapshot, take_screenshot, performance_start_trace, performance_stop_trace]
    settings: { effect: read, external: false, write_if: [filePath] }
  - tools: [lighthouse_audit]
    settings: { effect: read, external: false, write_if: [outputDirPath], resources: { outputDirPath: *file } }
  - note: Requests also show cookies and tokens.
    tools: [list_network_requests, get_network_request]
    settings:
      effect: read
      external: false
      labels: [sensitive, untrusted]
      write_if: [requestFilePath, responseFilePath]
      resources: { requestFilePath: *file, responseFilePath: *file }
  - note: Opening a page counts as reading it. Its links and scripts can lead to other hosts. `about:blank` is Host::"blank".
    tools: [new_page]
    settings: { effect: read, resources: { url: { type: Host, pattern: &page "about:(blank)|.*" } } }
  - tools: [navigate_page]
    settings: { effect: read, write_if: [initScript], resources: { url: { type: Host, optional: true, pattern: *page } } }
  - note: These do whatever the page makes of them.
    tools: [click, drag, hover, fill, fill_form, type_text, press_key, handle_dialog, close_page, emulate]
    settings: { effect: write }
  - note: These always write a file.
    tools: [screencast_start, screencast_stop, take_heapsnapshot]
    settings: { effect: write }
  - note: This hands local files to the page.
    tools: [upload_file]
    settings: { effect: irreversible, labels: [sensitive, untrusted], resources: { filePaths: Path, filePath: *file } }
  - note: These run the model's own code, which no binding can hold.
    tools: [evaluate_script, set_logpoints]
    settings: { effect: irreversible, labels: [sensitive, untrusted], resources: { sourcePath: *file } }
rules:
  - id: page-scripts-need-a-person
    reason: An `initScript` runs the model's own code in the page.
    tools: [navigate_page]
    when: context.keys.contains("initScript") && !context.approved
    example: { pageId: 1, url: "https://example.com/", initScript: "1" }
