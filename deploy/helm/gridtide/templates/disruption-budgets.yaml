{{- range $component := splitList " " (include "gridtide.components" .) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "gridtide.name" $ }}-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "gridtide.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  # A stream has three copies however many ingest nodes there are, so it can spare only one.
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "gridtide.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
{{- end }}
