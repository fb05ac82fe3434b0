description: Keeps a browser to web pages and its files to the roots, and runs no code in the server
presets: [baseline]
tags:
  outbound: [browser_navigate, browser_tabs, browser_evaluate, browser_file_upload, browser_drop]
tools:
  # Unlike browser_evaluate, this runs outside the page, with the server's own rights.
  browser_run_code*: deny
  browser_*:
    arguments:
      /url: {url: {schemes: [http, https, about]}, nullable: true}
      # The server takes this from its output directory, so it must be relative and not climb.
      /filename: {regex: "^(?![\\s/~])(?![^]*\\.\\./)", nullable: true}
      /paths/*:
        within: roots
        deny_paths: ["*/.ssh/*", "*/.gnupg/*", "*/.aws/*", "*/.kube/*", "*/.env", /etc/*, /proc/*]
        nullable: true
