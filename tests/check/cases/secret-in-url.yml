on: push
jobs:
  a:
    runs-on: ubuntu-latest
    env:
      TOKEN: ${{ secrets.TOKEN }}
    steps:
      - run: git clone https://bot:${{ secrets.TOKEN }}@example.invalid/a # <- warning
      - run: curl "https://example.invalid/?a=1&token=$TOKEN" # <- warning
      - run: curl "https://$USER@example.invalid/${{ github.sha }}" -u "bot:$TOKEN"
      - run: curl ${{ secrets.WEBHOOK }}
      - run: git push https://x:${{ github.token }}@example.invalid/a # <- note
      - run: git push https://x:$TOKEN@example.invalid/a # <- note
        env: {TOKEN: "${{ secrets.GITHUB_TOKEN }}"}
      - run: git push https://x:${{ secrets.MY_GITHUB_TOKEN }}@example.invalid/a # <- warning
