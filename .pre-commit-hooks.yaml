- id: berth
  name: berth validate
  description: Checks where the pods of changed manifests may land.
  entry: berth validate --allow-empty
  language: rust
  files: \.(yaml|yml|json)$
  # Manifests are facts for each other, so they must be judged in one run.
  require_serial: true
