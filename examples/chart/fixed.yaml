server:
  nodeSelector:
    disk: ssd
  workerAffinity:
    enabled: false
