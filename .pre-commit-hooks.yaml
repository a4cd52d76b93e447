- id: roost-check
  name: roost check
  description: Find defects in GitHub Actions workflows and actions
  entry: roost check
  language: python
  files: (^|/)(\.github/workflows/[^/]+|action)\.ya?ml$
  require_serial: true
