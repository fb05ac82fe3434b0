description: What rules on calls can do about the OWASP Top 10 for Agentic Applications
# ASI01 to ASI05
presets: [owasp-mcp-top10]
on_drift: deny
on_poisoned: deny
tags:
  runs_code:
    [
      eval, exec, run_code*, run_command, run_script, run_shell*, execute_code, execute_command,
      execute_script, "*_run_code*",
    ]
  irreversible: [delete*, remove*, drop*, destroy*, purge*, "*_delete", "*_delete_*", "*-delete-*"]
tools:
  # ASI08, ASI10
  "*": {rate: 600/min}
  # ASI05
  tag:runs_code: {approval: true}
  # ASI02, ASI09
  tag:irreversible: {approval: true}
