description: For servers that build command lines; no shell syntax in any argument, no option in a name
presets: [baseline]
tools:
  "*":
    arguments:
      /**: {no_shell: true}
      /**/*name: &operand {no_option: true}
      /**/*namespace: *operand
      /**/*type: *operand
      /**/*port: *operand
      /**/*host: *operand
      /**/*id: *operand
      /**/*ref: *operand
      /**/*path: *operand
      /**/*file: *operand
      /**/*url: *operand
      /**/target: *operand
      /**/context: *operand
