on:
  pull_request:
  workflow_dispatch:
    inputs:
      name: {type: string}
      size: {type: choice, options: [s, l]}
env:
  TITLE: ${{ github.event.pull_request.title }}
jobs:
  a:
    runs-on: ubuntu-latest
    outputs:
      list: ${{ steps.s.outputs.list }}
    steps:
      - run: echo "${{ github.head_ref }}" # <- warning anyone
      - run: echo "$TITLE" ${{ inputs.size }} ${{ github.event.pull_request.number }}
      - run: echo ${{ env.TITLE }} # <- warning title -> env.TITLE (line 8)
      - {run: "echo ${{ env.TITLE }}", env: {TITLE: fixed}}
      - run: echo ${{ contains(env.TITLE, 'x') }} ${{ env.TITLE && 'yes' || 'no' }}
      - run: echo '${{ toJSON(github.event) }}' # <- warning
      - run: echo ${{ format('-{0}', inputs.name || 'x') }} # <- warning whoever starts
      - id: s
        run: |
          short=$(echo "$TITLE" | cut -c1-9)
          {
            echo "list=$short"
            echo "hash=$(echo "$TITLE" | sha256sum)"
            echo "slug=${TITLE//[^a-z]/}"
            echo "body<<END"
            echo "$TITLE"
            echo END
          } >> "$GITHUB_OUTPUT"
          printf '%s=%s\n' formatted "$TITLE" >> "$GITHUB_OUTPUT"
          echo "printed=$TITLE" && echo "other=1" >> "$GITHUB_OUTPUT"
          cat >> "$GITHUB_ENV" <<END
          COPY=$short
          END
      - run: echo ${{ steps.s.outputs.hash }} ${{ steps.s.outputs.slug }}
      - run: echo ${{ steps.s.outputs.printed }} ${{ steps.s.outputs.other }}
      - run: echo ${{ steps.s.outputs.body }} # <- warning
      - run: echo ${{ steps.s.outputs.formatted }} # <- warning
      - run: echo ${{ env.COPY }} # <- warning
      - uses: actions/github-script@v8
        with:
          script: |
            const safe = ${{ toJSON(env.TITLE) }}
            const unsafe = "${{ env.TITLE }}" # <- warning
      - uses: ./actions/greet
        with:
          who: ${{ env.TITLE }} # <- warning actions/greet/action.yml:14
          tone: ${{ env.TITLE }}
  b:
    needs: a
    runs-on: ubuntu-latest
    strategy:
      matrix:
        item: ${{ fromJSON(needs.a.outputs.list) }}
        python: ["3.12"]
        image: [{file: Dockerfile, tag: "${{ inputs.name }}"}]
    steps:
      - run: echo ${{ matrix.python }} ${{ matrix.image.file }}
      - run: echo ${{ matrix.image.tag }} # <- warning 1 more
      - run: echo ${{ matrix.image.tag }} ${{ matrix.image.tag }} # <- note
      - run: echo ${{ matrix.item }} # <- warning jobs.a.outputs.list (line 13) -> matrix.item
  c:
    uses: ./called.yml
    with:
      name: ${{ inputs.name }} # <- warning called.yml:13
