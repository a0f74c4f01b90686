apiVersion: v1
kind: Service
metadata:
  name: {{ include "gridtide.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gridtide.labels" . | nindent 4 }}
    app.kubernetes.io/component: coordinator
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "gridtide.selector" . | nindent 4 }}
    gridtide/role: coordinator
  ports:
    - {name: grpc, port: 7420, targetPort: grpc}
    - {name: http, port: 8175, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gridtide.name" . }}-nodes
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gridtide.labels" . | nindent 4 }}
    app.kubernetes.io/component: nodes
spec:
  clusterIP: None
  # Nodes must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "gridtide.selector" . | nindent 4 }}
    gridtide/node: "true"
  ports:
    - {name: grpc, port: 7420, targetPort: grpc}
    - {name: http, port: 8175, targetPort: http}
