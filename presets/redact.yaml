description: Masks secrets and personal data in all that a server sends back
presets: [baseline]
mask: [secrets, pii]
