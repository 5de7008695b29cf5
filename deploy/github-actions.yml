# Copy to .github/workflows/. The image is that of the Dockerfile beside this file.
name: Judge new releases

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

concurrency: endolake-nightly

permissions:
  contents: read

jobs:
  judge:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    container:
      image: registry.example.org/endolake:0.1.0
      # The runner's own files belong to root.
      options: --user root
    env:
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      AWS_REGION: ${{ vars.AWS_REGION }}
      ENDOLAKE_LAKE: s3://capsule/lake
    steps:
      - name: Run the pipeline
        run: endolake run s3://capsule/nightly.toml --format markdown >> "$GITHUB_STEP_SUMMARY"
