description: Refuses whatever is unknown, changed or poisoned, and credentials in any argument
presets: [baseline]
unknown_arguments: deny
unknown_contract: deny
on_drift: deny
on_poisoned: deny
tools:
  "*": &no_secret
    arguments:
      /**: {no_secret: true}
prompts:
  "*": *no_secret
resources:
  "*":
    arguments:
      /uri: {no_secret: true}
