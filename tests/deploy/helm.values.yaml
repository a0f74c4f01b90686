# The options that the chart's defaults leave unused.
image: {repository: registry.example.org/gridtide, tag: "1", pullPolicy: Always, pullSecrets: [registry]}
credentials: {insecure: true}
logFormat: text
stopTimeoutSeconds: 60
env: [{name: GRIDTIDE_FAILURE_TIMEOUT, value: 3s}]
coordinator:
  replicas: 1
  storage: {className: fast}
  nodeSelector: {disk: ssd}
  tolerations: [{key: dedicated, operator: Exists}]
  env: [{name: GRIDTIDE_BROKER, valueFrom: {secretKeyRef: {name: broker, key: url}}}]
nonVoting: {replicas: 1}
ingest:
  replicas: 1
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]
  priorityClassName: system-cluster-critical
worker:
  replicas: 1
  podAnnotations: {example.org/team: maps}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]
service: {type: LoadBalancer, annotations: {example.org/internal: "true"}}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
serviceMonitor: {enabled: true, interval: 1m, labels: {release: prometheus}}
