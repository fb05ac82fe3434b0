description: What rules on calls can do about the OWASP MCP Top 10
# strict: MCP01, MCP03, MCP04. filesystem, fetch: MCP02, MCP10. git, database: MCP05.
presets: [strict, filesystem, fetch, git, database]
on_drift: deny
on_poisoned: deny
tags:
  outbound: [send_*, post_*, upload_*, publish_*, "*_send", "*_send_*", "*_post_*"]
tools:
  # MCP05
  "*":
    arguments:
      /**/command/**: &command {no_shell: true}
      /**/cmd/**: *command
      /**/argv/**: *command
  # MCP06, MCP10
  tag:outbound: {not_after: "tag:private"}
