{{- define "gridtide.initPod" -}}
metadata:
  labels:
    {{- include "gridtide.selector" . | nindent 4 }}
    app.kubernetes.io/component: init
spec:
  {{- include "gridtide.pod" . | nindent 2 }}
  restartPolicy: OnFailure
  {{- with pick .Values.coordinator "nodeSelector" "tolerations" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  containers:
    - name: init
      {{- include "gridtide.container" . | nindent 6 }}
      args: [init, --retry-for, 10m]
      env:
        - name: GRIDTIDE_SERVER
          value: {{ include "gridtide.coordinators" . }}
        {{- include "gridtide.credentialsVariable" . | nindent 8 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {cpu: 500m, memory: 128Mi}
      {{- if .Values.credentials.secret }}
      volumeMounts:
        {{- include "gridtide.credentialsMount" . | nindent 8 }}
  volumes:
    {{- include "gridtide.credentialsVolume" . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- $pod := include "gridtide.initPod" . -}}
# Not a hook: `helm install --wait` runs those once the pods are ready, and they are not until this has run.
apiVersion: batch/v1
kind: Job
metadata:
  # A job's pod cannot be changed, so another pod makes another job. Repeating init is harmless.
  name: {{ include "gridtide.name" . }}-init-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gridtide.labels" . | nindent 4 }}
    app.kubernetes.io/component: init
spec:
  backoffLimit: 20
  template:
    {{- $pod | nindent 4 }}
