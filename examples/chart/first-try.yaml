# The pod was Pending, so its owner chose the nodes by hand. Helm takes this in silence, and nothing changes.
nodeSelector:
  disk: ssd
