{{- range $component := splitList " " (include "gridtide.components" .) }}
{{- $isNonVoting := eq $component "non-voting" }}
{{- $role := ternary "coordinator" $component $isNonVoting }}
{{- $values := index $.Values (ternary "nonVoting" $component $isNonVoting) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "gridtide.name" $ }}-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "gridtide.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  replicas: {{ $values.replicas }}
  serviceName: {{ include "gridtide.name" $ }}-nodes
  # No node is ready until most coordinators run, so they cannot start in turn. Updates still go one by one.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "gridtide.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "gridtide.selector" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
        gridtide/node: "true"
        gridtide/role: {{ $role }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "gridtide.pod" $ | nindent 6 }}
      # A node drains itself on SIGTERM, so there is no preStop hook.
      terminationGracePeriodSeconds: {{ add $.Values.stopTimeoutSeconds 10 }}
      {{- with pick $values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      {{- if not (hasKey $values "affinity") }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "gridtide.selector" $ | nindent 20 }}
                    app.kubernetes.io/component: {{ $component }}
      {{- end }}
      containers:
        - name: gridtide
          {{- include "gridtide.container" $ | nindent 10 }}
          args: [{{ $role }}{{ if $isNonVoting }}, --non-voting{{ end }}]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: GRIDTIDE_ADVERTISE
              value: $(POD_NAME).{{ include "gridtide.domain" $ }}:7420
            - name: GRIDTIDE_LISTEN
              value: 0.0.0.0:7420
            - name: GRIDTIDE_HTTP
              value: 0.0.0.0:8175
            - name: GRIDTIDE_JOIN
              value: {{ include "gridtide.coordinators" $ }}
            # For `kubectl exec … -- gridtide status`.
            - name: GRIDTIDE_SERVER
              value: {{ include "gridtide.coordinators" $ }}
            # A volume's root may hold lost+found, and is not the node's own.
            - name: GRIDTIDE_DATA
              value: /data/node
            - name: GRIDTIDE_LOG_FORMAT
              value: {{ $.Values.logFormat }}
            - name: GRIDTIDE_STOP_TIMEOUT
              value: {{ $.Values.stopTimeoutSeconds }}s
            {{- include "gridtide.credentialsVariable" $ | nindent 12 }}
            {{- if and (eq $role "coordinator") $.Values.maxQueries }}
            - name: GRIDTIDE_MAX_QUERIES
              value: {{ int64 $.Values.maxQueries | quote }}
            {{- end }}
            {{- with concat $.Values.env (ternary $.Values.coordinator.env list $isNonVoting) ($values.env | default list) }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: grpc
              containerPort: 7420
            - name: http
              containerPort: 8175
          # Opening a long log takes time.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 3
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - name: data
              mountPath: /data
            {{- if $.Values.credentials.secret }}
            {{- include "gridtide.credentialsMount" $ | nindent 12 }}
            {{- end }}
      {{- if or $.Values.credentials.secret (eq $role "worker") }}
      volumes:
        {{- if $.Values.credentials.secret }}
        {{- include "gridtide.credentialsVolume" $ | nindent 8 }}
        {{- end }}
        {{- if eq $role "worker" }}
        # A worker's folder holds only its id, and snapshots that another worker has too.
        - name: data
          emptyDir: {}
        {{- end }}
      {{- end }}
  {{- if ne $role "worker" }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ $values.storage.size }}
  {{- end }}
{{- end }}
