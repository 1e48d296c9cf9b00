# Where the images hone-server, hone-worker and hone-cuda-worker were pushed.
images:
  prefix: ""
  tag: ""  # Empty for the chart's appVersion.
  pullSecrets: []

server:
  storage: 10Gi
  storageClass: ""
  serviceType: ClusterIP
  flags: []  # More for `hone serve`.
  resources:
    requests: {cpu: "2", memory: 2Gi}

# The Secret whose key `token` is a worker's token. The workers start once it exists.
tokenSecret: hone-worker-token

# One DaemonSet for each kind of node. Set a kind to null to leave it out.
workers:
  cpu:
    nodeSelector: {hone/worker: cpu}
    tolerations: []
    cores: 4  # Whole ones, which the static policy of the CPU manager gives to the worker alone.
    memory: 8Gi
    flags: []  # More for `hone worker`.
  cuda:
    nodeSelector: {hone/worker: cuda}
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
    cores: 8
    memory: 16Gi
    gpu: true
    flags: []
