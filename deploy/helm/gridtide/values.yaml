image:
  # Where you pushed what `deploy/image` built.
  repository: gridtide
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Set one of these two.
credentials:
  # A Secret made from a node's folder, with ca.pem, node.pem, node.key and tokens.json.
  secret: ""
  # No TLS and no tokens: whoever reaches a pod controls the cluster.
  insecure: false

# text or json.
logFormat: json
# How long a stopping node may take to hand over its work. Pods get 10 s more.
stopTimeoutSeconds: 20
# For every node, as in a container's `env`. Every flag is a GRIDTIDE_… variable.
env: []
# Registrations past this are refused. Every coordinator's volume needs 400 bytes for each, so grow those first.
maxQueries: 5000000

# Each role also takes nodeSelector, tolerations, affinity, topologySpreadConstraints, priorityClassName and
# podAnnotations. Without an affinity, its pods prefer different machines.
coordinator:
  replicas: 3
  storage:
    size: 2Gi
    # By default, the cluster's default class.
    className: ""
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  env: []

# More coordinators, which merge results and serve clients but do not vote.
nonVoting:
  replicas: 0
  storage:
    size: 2Gi
    className: ""
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  # In addition to coordinator.env.
  env: []

ingest:
  replicas: 3
  storage:
    # A stream keeps up to 10 GB by default.
    size: 20Gi
    className: ""
  resources:
    requests: {cpu: 500m, memory: 256Mi}
  env: []

worker:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  env: []

# The clients' way in, to the coordinators that are ready.
service:
  type: ClusterIP
  annotations: {}

# Set these to null where the platform assigns them.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  # A Secret whose key `token` holds a read token. Not needed with credentials.insecure.
  tokenSecret: ""
  interval: 15s
  labels: {}
