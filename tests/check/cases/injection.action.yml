inputs: {who: {}}
runs:
  using: composite
  steps:
    - {shell: bash, run: "echo ${{ inputs.who }}"} # <- note the caller
    - {shell: bash, run: "echo ${{ github.event.issue.title }}"} # <- warning
