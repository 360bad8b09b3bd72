repo:
  namespace: zshard
  api: v2.0
