name: Test examples on dispatch

on:
  workflow_dispatch:
    inputs:
      folders:
        description: Folders of models/, separated by commas or spaces
        type: string
        required: true

permissions:
  contents: read

jobs:
  prepare:
    name: List the examples
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      folders: ${{ steps.list.outputs.folders }}
    steps:
      - uses: actions/checkout@v5
      - name: Check the names
        id: list
        env:
          FOLDERS: ${{ inputs.folders }}
        run: python3 .github/scripts/list_folders.py

  test:
    name: Test ${{ matrix.folder }}
    needs: prepare
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        folder: ${{ fromJSON(needs.prepare.outputs.folders) }}
    steps:
      - uses: actions/checkout@v5
      - name: Train and test
        working-directory: models/${{ matrix.folder }}
        shell: bash
        run: bash test_ci.sh | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.folder }}
          path: models/${{ matrix.folder }}/model.json
