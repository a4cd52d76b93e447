on: push
jobs:
  a:
    runs-on: ubuntu-latest
    container:
      image: a
      credentials: {username: bot, password: hunter2} # <- warning readable
    services:
      good: {image: a, credentials: {username: bot, password: "${{ secrets.P }}"}}
      half: {image: a, credentials: {username: bot}} # <- warning lacks "password"
    steps: [run: echo]
