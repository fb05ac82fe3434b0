# The policy of callgate.service. A change takes effect within a second; one that does not load
# leaves the last good policy in force.
version: 1

# Nothing is held or refused: the records say what `enforce` would have done. Change this once
# `callgate status --enforce-ready` agrees.
mode: audit
presets: [baseline]

# Without entries, the above applies to every server. `callgate learn` drafts them from records.
#servers:
#  - name: files
#    match: {cmdline: "*server-filesystem*"}
#    presets: [filesystem]
#    roots: [/srv/data]
