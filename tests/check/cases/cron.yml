on:
  schedule:
    - cron: "*/5 0 * JUL MON-FRI"
    - cron: "0 0 * *" # <- error 5 fields
    - cron: "0 24 * * *" # <- error hour
    - cron: "0 0 L * *" # <- error
    - cron: "* */6 * * *" # <- warning 1 min apart
    - cron: "0 0 31 2 *" # <- warning never comes
    - cron: "0 0 32 2 *" # <- error day-of-month
    - cron: "0 0 1 13 *" # <- error month
    - {cron: "0 0 * * 0", timezone: Europe/Paris}
jobs: {a: {runs-on: ubuntu-latest, steps: [run: echo]}}
