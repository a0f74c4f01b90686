{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gridtide.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gridtide.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "gridtide.selector" . | nindent 6 }}
      app.kubernetes.io/component: nodes
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        # The alerts and the dashboard tell clusters apart by jobs that begin with gridtide.
        - action: replace
          targetLabel: job
          replacement: gridtide/{{ .Release.Namespace }}/{{ .Release.Name }}
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
      {{- if .Values.credentials.secret }}
      scheme: https
      authorization:
        credentials:
          name: {{ required "set serviceMonitor.tokenSecret, to a Secret with a read token" .Values.serviceMonitor.tokenSecret | quote }}
          key: token
      tlsConfig:
        # Pods are scraped by address, and every node's certificate has this name.
        serverName: localhost
        ca:
          secret:
            name: {{ .Values.credentials.secret | quote }}
            key: ca.pem
      {{- end }}
{{- end }}
