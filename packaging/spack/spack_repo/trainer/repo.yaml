repo:
  namespace: trainer
  api: v2.0
