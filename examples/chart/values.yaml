server:
  image: example.com/store:1
  nodeSelector: {}
  # The label that the chart's authors have on their own nodes.
  workerAffinity:
    enabled: true
    key: is_worker
    value: "true"
