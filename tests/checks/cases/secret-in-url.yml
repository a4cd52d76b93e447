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
