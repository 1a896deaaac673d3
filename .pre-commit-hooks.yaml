- id: berth
  name: berth validate
  description: Checks where the pods of the repository may land.
  entry: berth validate --allow-empty
  language: rust
  files: (\.(yaml|yml|json|tpl)|Kustomization)$
  # A values file or a patch means nothing without its chart or its base, so the whole repository is judged.
  pass_filenames: false
